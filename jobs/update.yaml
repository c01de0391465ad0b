# Settings of `gclr update` on GPU workers that start from zero. The others are those of the run.
device: gpu
max_replicas: 2
budget: 10%  # of the new documents
