# The objects that the memory benchmark makes copies of.
pool:
  metadata: {name: general}
  spec:
    disruption: {consolidateAfter: 1m}
    template:
      spec:
        nodeClassRef: &class {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: general}
        expireAfter: 720h
        requirements: &requirements
          - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
          - {key: node.kubernetes.io/instance-type, operator: In, values: [m-8x, m-16x, m-32x]}
claim:
  spec: {nodeClassRef: *class, expireAfter: 720h, requirements: *requirements}
  status:
    conditions:
      - {type: Launched, status: "True", reason: Launched, message: "", lastTransitionTime: &then "2026-01-01T00:00:00Z"}
      - {type: Registered, status: "True", reason: Registered, message: "", lastTransitionTime: *then}
      - {type: Initialized, status: "True", reason: Initialized, message: "", lastTransitionTime: *then}
      - {type: Ready, status: "True", reason: Ready, message: "", lastTransitionTime: *then}
node:
  metadata:
    labels:
      karpenter.sh/capacity-type: on-demand
      karpenter.sh/initialized: "true"
      karpenter.sh/nodepool: general
      karpenter.sh/registered: "true"
      kubernetes.io/arch: amd64
      kubernetes.io/os: linux
      node.kubernetes.io/instance-type: m-16x
      topology.kubernetes.io/zone: test-zone-a
  status:
    capacity: {cpu: "16", memory: 128Gi, pods: "110"}
    allocatable: {cpu: 15900m, memory: 127Gi, pods: "110"}
    conditions:
      - {type: Ready, status: "True", reason: KubeletReady, lastTransitionTime: *then}
pod:
  metadata:
    labels:
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/part-of: shop
      app.kubernetes.io/version: 1.42.0
      pod-template-hash: 6d4cf56db6
    annotations:
      checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
      prometheus.io/port: "9090"
      prometheus.io/scrape: "true"
  spec:
    topologySpreadConstraints:
      - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    volumes:
      - {name: config, configMap: {name: settings}}
    containers:
      - name: app
        args: [serve, --config=/etc/app/settings.yaml]
        env:
          - {name: LOG_LEVEL, value: info}
          - {name: DATABASE_HOST, value: postgres.shop.svc.cluster.local}
          - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.observability.svc.cluster.local:4317"}
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 9090}]
        readinessProbe: {httpGet: {path: /ready, port: http}}
        livenessProbe: {httpGet: {path: /live, port: http}}
        resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 512Mi}}
        volumeMounts: [{name: config, mountPath: /etc/app}]
      - name: proxy
        image: registry.example.com/proxy:2.7.1
        env:
          - {name: UPSTREAM, value: "127.0.0.1:8080"}
        ports: [{name: proxy, containerPort: 15001}]
        resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 128Mi}}
  status:
    phase: Running
    qosClass: Burstable
    startTime: *then
    conditions:
      - {type: PodScheduled, status: "True", lastTransitionTime: *then}
      - {type: PodReadyToStartContainers, status: "True", lastTransitionTime: *then}
      - {type: Initialized, status: "True", lastTransitionTime: *then}
      - {type: ContainersReady, status: "True", lastTransitionTime: *then}
      - {type: Ready, status: "True", lastTransitionTime: *then}
    containerStatuses:
      - name: app
        image: registry.example.com/app:1.42.0
        imageID: &digest registry.example.com/app@sha256:2c26b46b68ffc68ff99b453c1d30413413422d706483bfa0f98a5e886266e7ae
        containerID: &container containerd://fcde2b2edba56bf408601fb721fe9b5c338d10ee429ea04fae5511b68fbf8fb9
        ready: true
        state: {running: {startedAt: *then}}
      - name: proxy
        image: registry.example.com/proxy:2.7.1
        imageID: *digest
        containerID: *container
        ready: true
        state: {running: {startedAt: *then}}
