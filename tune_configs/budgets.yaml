# The paper's Table 6: more answers. With a model on a CPU, this takes hours.
graph: cora
settings:
  preset: paper
  k: 7
  alpha: 0.5
  beta: 0.5
grid:
  budget: [20%, 40%, 60%, 80%, 100%]
seeds: [0, 1, 2]
