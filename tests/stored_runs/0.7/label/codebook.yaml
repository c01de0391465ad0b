classes:
- name: football
  description: ''
- name: baking
  description: ''
- name: astronomy
  description: ''
