# A CPU head and GPU workers that start from zero, on AWS. docs/jobs.md says how to fill in each YOUR_… value.
# Every key that matters is stated, because Ray fills in unsafe defaults for those left out.
cluster_name: gclr
auth_mode: token
max_workers: 14  # the sum of the node types', so that no kind of node keeps another out
upscaling_speed: 2.0
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: gclr
  image: rayproject/ray:2.61.0-py312-cu130  # vLLM is built for CUDA 13; the autoscaler fails without this key
  head_image: rayproject/ray:2.61.0-py312
  run_options: [--ulimit nofile=65536:65536]

head_node_type: head
available_node_types:
  head:  # runs the drivers; never a spot machine
    resources: {CPU: 16}
    node_config:
      <<: &machine
        ImageId: YOUR_IMAGE
        SecurityGroupIds: [YOUR_SECURITY_GROUP]
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true}}
        IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      InstanceType: r7i.4xlarge
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
  one_gpu:  # 48 GB
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *machine
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: {MarketType: spot}
  four_gpus:  # for tensor_parallel up to 4
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    node_config:
      <<: *machine
      InstanceType: g6e.12xlarge
      InstanceMarketOptions: {MarketType: spot}
  cpu:  # so that a large graph's stages, or a sweep's trials, start no GPU machine
    min_workers: 0
    max_workers: 2
    resources: {CPU: 32}
    node_config:
      <<: *machine
      InstanceType: m7i.8xlarge
      InstanceMarketOptions: {MarketType: spot}

# Only what installs gclr's dependencies. Each job brings its own copy of the code.
file_mounts:
  /tmp/gclr/pyproject.toml: pyproject.toml
  /tmp/gclr/constraints.txt: constraints.txt
  /tmp/gclr/README.md: README.md
  /tmp/gclr/LICENSE: LICENSE
  /tmp/gclr/gclr: gclr
initialization_commands: []
setup_commands:
  - pip install --constraint /tmp/gclr/constraints.txt '/tmp/gclr[vllm]'
  # The shared storage. Jobs name their input and output in it, and keep their cache there.
  - echo 'export GCLR_CACHE=s3://YOUR_BUCKET/cache RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled' >> ~/.bashrc
head_setup_commands:
  - pip install boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
