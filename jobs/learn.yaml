# Settings of `gclr learn` on GPU workers that start from zero. Its steps are small, so more engines would idle.
device: gpu
max_replicas: 2
budget: 2000
