# Operator replicas. One leads, and another takes over if it fails.
replicaCount: 2

image:
  # No image is published. Push the one that `make dist` builds, and name it here.
  repository: belay
  # Empty means the chart's appVersion.
  tag: ""
  # A digest (sha256:...) is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For the operator and the uninstall Job.
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""

# RotationPolicies to create, each as {name, create, spec}. Without a policy, Belay rotates nothing.
rotationPolicies: []
# ConsolidationPolicies to create, each as {name, create, spec}.
consolidationPolicies: []

moves:
  # The most Moves in flight in the whole cluster.
  max: 10
  # No Move starts while more nodes than this are not Ready. A number or a percentage.
  maxNotReady: 20%

# Instance types and prices for ConsolidationPolicies. Set at most one of url, inline and existingConfigMap.
catalog:
  url: ""
  # The file's text: --set-file catalog.inline=catalog.csv
  inline: ""
  # A ConfigMap in the release's namespace.
  existingConfigMap: ""
  # The file's name in the ConfigMap.
  key: catalog.csv
  # How often the catalog is read again, and the age at which its prices are no longer acted on.
  refresh: 5m
  maxAge: 1h

liveConfig:
  # The namespaces in which LiveConfigs work. The operator reads no Secret and dials no Pod anywhere else.
  namespaces: []
  # How often each Pod's settings are read back, to find restarts and hand edits.
  checkInterval: 30s

placeholder:
  # Placeholders use the namespace's default ServiceAccount, and so its imagePullSecrets.
  image: registry.k8s.io/pause:3.10
  priorityClass:
    create: true
    name: belay-placeholder
    # Must be negative, so that any workload can take a placeholder's room.
    value: -10

cleanup:
  # Run `belay cleanup` in a Job on uninstall, to undo Moves in flight and remove Belay's marks.
  enabled: true
  # The Job fails if it takes longer. Keep it under Helm's --timeout.
  activeDeadlineSeconds: 280

serviceAccount:
  create: true
  # Empty means the release's full name.
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty means that the replicas prefer different nodes.
affinity: {}
topologySpreadConstraints: []
# More arguments and environment for `belay operator`, such as HTTPS_PROXY for catalog.url.
extraArgs: []
extraEnv: []

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# There is no CPU limit, because planning comes in bursts.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    # Raise it before a ConsolidationPolicy plans for more than about 1,500 nodes.
    memory: 512Mi

podDisruptionBudget:
  # Left out when replicaCount is 1, where it would keep the operator's own node from ever being rotated.
  enabled: true
  minAvailable: 1

logging:
  # Console lines at debug level, instead of JSON.
  development: false

metrics:
  service:
    enabled: true
    type: ClusterIP
    # Also the port that the operator listens on.
    port: 8080
  serviceMonitor:
    enabled: false
    interval: 30s
    scrapeTimeout: 10s
    labels: {}

# A ConfigMap that holds the dashboard, for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Alerts, as a PrometheusRule. Each also takes `enabled: false`. docs/runbook.md explains them.
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbook.md is served. Each alert then links to its entry.
  runbookURL: ""
  completedFailure: {for: 0m, severity: warning}
  candidatesNotDraining: {for: 0m, severity: warning, windowRange: 8d}
  stalledInWindow: {for: 30m, severity: warning, completionRange: 4h}
  drainStuck: {for: 0m, severity: warning}
  shortLeadNodes: {for: 0m, severity: warning}
  retryCountHigh: {for: 0m, severity: warning}
  forcefulFallback: {for: 0m, severity: info}
  policyConflict: {for: 15m, severity: warning}
  poolHalted: {for: 0m, severity: critical}
  blockedNearExpiry: {for: 15m, severity: warning}
  consolidationStopped: {for: 15m, severity: warning}
  catalogStale: {for: 30m, severity: warning}
  configDegraded: {for: 1m, severity: critical}
  configDrifted: {for: 1h, severity: info}
  brakeOn: {for: 6h, severity: warning}
  standingBy: {for: 1h, severity: info}
  noLeader: {for: 10m, severity: critical}
