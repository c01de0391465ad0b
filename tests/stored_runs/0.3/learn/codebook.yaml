classes:
- name: astronomy
  description: 'A summary, which covers These are all notes, astronomy: astronomy eclipse star orbit eclipse e.
    Typical terms: telescope, comet, nebula, moon, planet, galaxy.'
- name: baking
  description: 'A summary, which covers These are all notes, baking: baking butter baking baking crust yeast. Typical
    terms: sourdough, flour, dough, loaf, pastry, oven.'
- name: football
  description: ''
