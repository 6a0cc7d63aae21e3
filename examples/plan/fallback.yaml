# A shortage has left two nodes in a cheaper fallback pool, and a budget of 10% keeps three others from merging.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: preferred}
spec:
  weight: 50
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: "10%"}]
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fallback}
spec:
  weight: 1
  disruption:
    consolidateAfter: 0s
    budgets: [{nodes: "10%"}]
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [arm64]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: preferred-1, labels: {karpenter.sh/nodepool: preferred}}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: []
status: {nodeName: preferred-1}
---
apiVersion: v1
kind: Node
metadata:
  name: preferred-1
  labels:
    karpenter.sh/nodepool: preferred
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: c7i.xlarge
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: {cpu: 3920m, memory: 6584Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: preferred-1
  containers: [{name: app, image: app, resources: {requests: {cpu: 2500m}}}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: preferred-2, labels: {karpenter.sh/nodepool: preferred}}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: []
status: {nodeName: preferred-2}
---
apiVersion: v1
kind: Node
metadata:
  name: preferred-2
  labels:
    karpenter.sh/nodepool: preferred
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: c7i.xlarge
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: {cpu: 3920m, memory: 6584Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: preferred-2
  containers: [{name: app, image: app, resources: {requests: {cpu: 2500m}}}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: preferred-3, labels: {karpenter.sh/nodepool: preferred}}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: []
status: {nodeName: preferred-3}
---
apiVersion: v1
kind: Node
metadata:
  name: preferred-3
  labels:
    karpenter.sh/nodepool: preferred
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: c7i.xlarge
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: {cpu: 3920m, memory: 6584Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-3
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  nodeName: preferred-3
  containers: [{name: app, image: app, resources: {requests: {cpu: 2500m}}}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: fallback-1, labels: {karpenter.sh/nodepool: fallback}}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: []
status: {nodeName: fallback-1}
---
apiVersion: v1
kind: Node
metadata:
  name: fallback-1
  labels:
    karpenter.sh/nodepool: fallback
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: c7g.xlarge
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: {cpu: 3920m, memory: 6525Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: api-1
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: api, uid: api, controller: true}]
spec:
  nodeName: fallback-1
  containers: [{name: app, image: app, resources: {requests: {cpu: 3}}}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: fallback-2, labels: {karpenter.sh/nodepool: fallback}}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements: []
status: {nodeName: fallback-2}
---
apiVersion: v1
kind: Node
metadata:
  name: fallback-2
  labels:
    karpenter.sh/nodepool: fallback
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: arm64
    node.kubernetes.io/instance-type: c7g.xlarge
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: {cpu: 3920m, memory: 6525Mi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: report-1
  namespace: shop
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: report, uid: report, controller: true}]
spec:
  nodeName: fallback-2
  containers: [{name: app, image: app, resources: {requests: {cpu: 3}}}]
