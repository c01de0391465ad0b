# Settings of `gclr cluster` on GPU workers that start from zero.
device: gpu
max_replicas: 4
budget: 5000
