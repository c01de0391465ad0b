# Sent with every job, from the top of the checkout. The nodes have the dependencies already.
working_dir: .
excludes:  # everything but the code and the settings, so never your data or your runs
  - "/[!.]*"
  - "/.?*"
  - "!/gclr"
  - "!/gclr/**"
  - "!/benchmarks"
  - "!/benchmarks/**"
  - "!/jobs"
  - "!/jobs/**"
env_vars:
  DO_NOT_TRACK: "1"
  HF_HUB_DISABLE_TELEMETRY: "1"
  VLLM_NO_USAGE_STATS: "1"
  PYTHONUNBUFFERED: "1"
