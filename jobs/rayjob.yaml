# `gclr label` on Kubernetes, for KubeRay 1.6 or later. docs/jobs.md says how to fill in each YOUR_… value.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: gclr-label
spec:
  entrypoint: >-
    python -m gclr label s3://YOUR_BUCKET/graph --codebook s3://YOUR_BUCKET/learn/codebook.yaml
    --config /home/ray/gclr/jobs/label.yaml --out s3://YOUR_BUCKET/label
  backoffLimit: 2  # each try gets a new cluster, and continues from the bucket
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 120
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 180}
    headGroupSpec:
      serviceType: ClusterIP  # the operator must reach the dashboard, so it cannot keep to loopback
      rayStartParams: {num-gpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          serviceAccountName: YOUR_SERVICE_ACCOUNT
          restartPolicy: Never
          containers:
            - name: head
              image: YOUR_IMAGE
              env: &environment
                - {name: GCLR_CACHE, value: "s3://YOUR_BUCKET/cache"}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: disabled}
                - {name: VLLM_NO_USAGE_STATS, value: "1"}
                - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
                - {name: DO_NOT_TRACK, value: "1"}
              resources:
                limits: {cpu: "14", memory: 96Gi}
    workerGroupSpecs:
      - groupName: one-gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {disable-usage-stats: "true"}
        template:
          spec:
            serviceAccountName: YOUR_WORKER_ACCOUNT
            restartPolicy: Never
            tolerations: &gpu-nodes  # add your cloud's spot taint here
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: YOUR_IMAGE
                env: *environment
                resources:
                  limits: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
      - groupName: four-gpus
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {disable-usage-stats: "true"}
        template:
          spec:
            serviceAccountName: YOUR_WORKER_ACCOUNT
            restartPolicy: Never
            tolerations: *gpu-nodes
            containers:
              - name: worker
                image: YOUR_IMAGE
                env: *environment
                resources:
                  limits: {cpu: "40", memory: 256Gi, nvidia.com/gpu: "4"}
