classes:
- name: astronomy
  description: ''
- name: baking
  description: 'A summary, which covers These are all notes, baking: baking loaf oven pastry baking flour. Typical
    terms: sourdough, crust, butter, dough, yeast.'
- name: football
  description: 'A summary, which covers These are all notes, football: football midfielder football offside le.
    Typical terms: goalkeeper, referee, league, stadium, goal.'
