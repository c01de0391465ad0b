classes:
- name: Baking, sourdough, butter
  description: 'Keywords: baking, sourdough, butter, flour, pastry, dough.'
- name: Astronomy, eclipse, telescope
  description: 'Keywords: astronomy, eclipse, telescope, comet, orbit, moon.'
- name: Football, midfielder, goalkeeper
  description: 'Keywords: football, midfielder, goalkeeper, league, referee, stadium.'
