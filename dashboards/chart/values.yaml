image:
  # No image is published. Build docker/Dockerfile, push it, and name it here.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

port: 19400

# Every Linux node by default. Add the label of your GPU nodes.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - key: nvidia.com/gpu
    operator: Exists
    effect: NoSchedule
affinity: {}
priorityClassName: ""
podAnnotations: {}
resources:
  requests:
    cpu: 20m
    memory: 32Mi
  limits:
    memory: 256Mi

# For every object. kube-prometheus-stack wants `release: ITS_RELEASE_NAME`.
commonLabels: {}

podMonitor:
  enabled: true
  labels: {}
  interval: 30s
  # Applied after the chart's own.
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: true
  labels: {}
  # Names of alerts to leave out.
  disabledAlerts: []

dashboards:
  enabled: true
  # The release's namespace if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Every threshold of every rule. Each fills ${NAME} in rules/, here and in ../generate.py.
rules:
  # The exporter's `job` label.
  job: pinledger
  # Where your operators can open docs/runbook.md. Alerts add #THEIR_NAME.
  runbookUrl: docs/runbook.md
  # The time between evaluations. Names that end in Steps count these.
  step: 1m
  # The window of rates in the fleet's graphs: four scrapes at least.
  rateWindow: 5m
  # How long a workload may be away and keep its alerts. Kubernetes waits up to 5m to restart one.
  restartGap: 10m

  # Unreleased: more than this now, and in so many steps of the window.
  unreleasedMiB: 64
  unreleasedSteps: 10
  unreleasedWindow: 30m

  # A pool's verdict that a line leaks: in so many steps of the window. It takes fewer if the limit
  # will be hit within these seconds.
  leakSteps: 15
  leakWindow: 30m
  urgentLeakSteps: 3
  urgentLeakSeconds: 3600
  # How long a restarted workload keeps that alert: enough for the leak to show again.
  leakProbation: 30m

  # Growth of untracked memory, and of aged memory in pools of older releases. The floor is the
  # lowest value in a window, and its rise is over the window before.
  # The rise must last for the span, and average this much.
  growthMiB: 32
  growthWindow: 20m
  growthSpan: 45m
  slowGrowthWindow: 3h
  slowGrowthSpan: 6h
  # The least rise in the span, and the growth in the latest window, as parts of the mean rise.
  growthLeastPace: 0.5
  growthLatestPace: 0.75
  # How long a restarted workload keeps a growth alert: enough for the leak to show again.
  growthProbation: 100m

  # Unattributed: more than this for so long, on a node with no CUDA process.
  unattributedMiB: 1024
  unattributedFor: 15m

  # Limits. Use is near when its floor is above this part of the limit.
  limitNearRatio: 0.9
  limitFloorWindow: 90s
  # A step heads for the limit if that floor passes its recent peak, at a pace that would reach the
  # limit within the horizon. It takes so many such steps in the window.
  limitPeakWindow: 1h
  limitHorizonSteps: 60
  limitSteps: 4
  limitWindow: 15m

  # Allocations: new failures in so many steps of the window.
  failureSteps: 5
  failureWindow: 35m

  # Frees: a stream has passed no pending block for this long.
  stuckSeconds: 600

  # The exporter: down, absent or blind for this long.
  exporterFor: 15m
