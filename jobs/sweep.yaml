# A sweep of `gclr cluster` on GPU workers that start from zero. The trials share one set of answers for each seed.
settings:
  device: gpu
  max_replicas: 4
  budget: 2000
grid:
  smoothing: [0.25, 0.5]
  llm_percentile: [0, 50]
seeds: [0, 1, 2]
