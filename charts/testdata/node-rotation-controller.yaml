# Sets every value that the chart of node-rotation-controller 0.6.1 has.
replicaCount: 3
image: {repository: example.com/belay, tag: v1, pullPolicy: Always}
nameOverride: rotation
fullnameOverride: rotator
imagePullSecrets: [{name: registry}]
podAnnotations: {example.com/owner: platform}
podLabels: {team: platform}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: karpenter.sh/nodepool, operator: DoesNotExist}]
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway}
serviceAccount: {create: true, name: rotator-account, annotations: {example.com/role: rotator}}
podSecurityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {cpu: 200m, memory: 128Mi}
metrics:
  service: {enabled: true, type: ClusterIP, port: 9090}
  serviceMonitor: {enabled: true, interval: 1m, scrapeTimeout: 20s, labels: {release: prometheus}}
podDisruptionBudget: {enabled: true, minAvailable: 2}
placeholder:
  image: example.com/pause:3.10
  priorityClass: {create: true, name: noderotation-placeholder, value: -20}
logging: {development: true}
rotationPolicies:
  - name: api
    create: true
    spec:
      nodePoolSelector: {matchLabels: {workload: api}}
      ageThreshold: auto
      minRotationChances: 2
      maintenanceWindows: [{timezone: Asia/Tokyo, days: [Wed, Sat], start: "02:00", end: "06:00"}]
      surge:
        maxUnavailable: 1
        readyTimeout: 15m
        cooldownAfter: 10m
        failurePause: 10m
        retryBackoff: 30m
        drainEstimate: 10m
        provisioningEstimate: 5m
        matchNodeRequirements: {required: [kubernetes.io/arch], preferred: []}
        forcefulFallback: {enabled: false}
      prePull: {enabled: false}
  - name: later
    create: false
    spec:
      nodePoolSelector: {matchLabels: {workload: batch}}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
  completedFailure: {for: 0m, severity: warning}
  candidatesNotDraining: {for: 0m, severity: warning, windowRange: 15d}
  stalledInWindow: {for: 30m, severity: warning, completionRange: 2h}
  drainStuck: {for: 5m, severity: critical}
  shortLeadNodes: {for: 0m, severity: warning}
  retryCountHigh: {for: 0m, severity: warning}
  forcefulFallback: {for: 0m, severity: info}
