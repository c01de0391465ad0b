classes:
- name: Astronomy
  description: 'Notes on astronomy. Keywords: astronomy, eclipse, telescope, comet, orbit, moon.'
- name: Baking
  description: 'Notes on baking. Keywords: baking, sourdough, butter, flour, pastry, dough.'
- name: Football
  description: 'Notes on football. Keywords: football, midfielder, goalkeeper, league, referee, stadium.'
