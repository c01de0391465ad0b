# A random search over α, β and both percentiles, from our default start.
graph: cora
settings:
  k: 7
random:
  alpha: {uniform: [0, 1]}
  beta: {loguniform: [0.005, 1]}
  llm_percentile: {choice: [0, 20, 50, 80]}
  gnn_percentile: {choice: [0, 20, 50, 80]}
samples: 20
seeds: [0, 1, 2]
