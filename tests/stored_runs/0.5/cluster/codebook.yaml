classes:
- name: Notes on astronomy
  description: 'Notes on astronomy. Keywords: astronomy, eclipse, telescope, comet, orbit, moon.'
- name: Notes on baking
  description: 'Notes on baking. Keywords: baking, sourdough, butter, flour, pastry, dough.'
- name: Notes on football
  description: 'Notes on football. Keywords: football, midfielder, goalkeeper, league, referee, stadium.'
