# The paper's Table 7: how often each kind of question is answered right on the 200 hardest nodes.
graph: cora
settings:
  preset: paper
  k: 7
  budget: 200
  query: entropy
  ensemble: trust
  trust: 0  # only the answers are scored, so nothing is fine-tuned
grid:
  prompt: [concepts, incontext, triplet]
seeds: [0, 1, 2]
rank_by: answer_accuracy  # reads the label column
