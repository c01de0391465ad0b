# The paper's Table 3 and Figure 4: confidence filters on the answers and on the pseudo-labels.
graph: cora
settings:
  preset: paper
  k: 7
  alpha: 0.5
  beta: 0.5
grid:
  llm_percentile: [0, 20, 50, 80]
  gnn_percentile: [0, 20, 50, 80]
seeds: [0, 1, 2]
