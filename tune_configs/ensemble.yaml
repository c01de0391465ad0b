# The paper's Table 4: the start, one model with α = β = 0.5, and the α/β ensemble.
graph: cora
settings:
  preset: paper
  k: 7
grid:
  method: [diffpool, dinknet, dmon, mincut]
variants:
  - {budget: 0}
  - {alpha: 0.5, beta: 0.5}
  - {ensemble: paper}
seeds: [0, 1, 2]
