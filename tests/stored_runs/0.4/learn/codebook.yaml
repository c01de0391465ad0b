classes:
- name: astronomy
  description: 'A summary, which covers These are all notes, astronomy: astronomy eclipse star orbit eclipse e.
    Typical terms: nebula, galaxy, comet, moon, telescope, planet.'
- name: baking
  description: 'A summary, which covers These are all notes, baking: baking butter baking baking crust yeast. Typical
    terms: baking sourdough, dough, flour, loaf, pastry, butter oven.'
- name: football
  description: ''
