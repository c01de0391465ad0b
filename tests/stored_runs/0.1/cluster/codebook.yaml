classes:
- name: Notes of some kind
  description: 'Notes of some kind. Keywords: baking, sourdough, butter, flour, pastry, dough.'
- name: Notes of some kind (astronomy)
  description: 'Notes of some kind. Keywords: astronomy, eclipse, telescope, comet, orbit, moon.'
- name: Notes of some kind (football)
  description: 'Notes of some kind. Keywords: football, midfielder, goalkeeper, league, referee, stadium.'
