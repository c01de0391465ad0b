# The paper's Table 9: the loss on the answers, at low and high confidence filters.
graph: cora
settings:
  preset: paper
  k: 7
  budget: 200
  alpha: 0.5
  beta: 0.5
grid:
  loss: [cross_entropy, triplet, infonce]
variants:
  - {llm_percentile: 20, gnn_percentile: 20}
  - {llm_percentile: 20, gnn_percentile: 80}
  - {llm_percentile: 80, gnn_percentile: 20}
seeds: [0, 1, 2]
