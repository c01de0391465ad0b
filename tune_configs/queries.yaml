# The paper's Table 5: which nodes to ask about. `cover` is ours.
graph: cora
settings:
  preset: paper
  k: 7
  alpha: 0.5
  beta: 0.5
grid:
  query: [random, entropy, least_confidence, margin, cover]
seeds: [0, 1, 2]
