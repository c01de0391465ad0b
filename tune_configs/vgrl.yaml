# The VGRL paper's grid: node only or summary, zero-shot or one-shot, without or with a prior.
command: learn
graph: cora
settings:
  preset: paper
  budget: 300
grid:
  context: [node, summary]
  reasoning: [zero_shot, one_shot]
  codebook: [null, examples/cora_prior.yaml]
seeds: [0, 1, 2]
