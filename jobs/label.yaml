# Settings of `gclr label` on GPU workers that start from zero.
device: gpu
tensor_parallel: 1  # raise it for a model that does not fit one GPU
max_replicas: 8
budget: 10%
