# Two nodes, cut down to the fields that matter. web-a is nearly idle, and three things keep it.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
  disruption:
    consolidateAfter: 1m
    budgets:
      - {nodes: "0", schedule: "0 9 * * mon-fri", duration: 8h}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: web-a-claim
  creationTimestamp: "2030-01-02T08:00:00Z"
  labels: {karpenter.sh/nodepool: web}
spec:
  expireAfter: 720h
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
status:
  providerID: example://web-a
---
apiVersion: v1
kind: Node
metadata:
  name: web-a
  labels:
    karpenter.sh/nodepool: web
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: c7i.xlarge
    topology.kubernetes.io/zone: zone-a
spec:
  providerID: example://web-a
status:
  allocatable: {cpu: 3920m, memory: 6Gi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: web-b-claim
  creationTimestamp: "2030-01-02T08:00:00Z"
  labels: {karpenter.sh/nodepool: web}
spec:
  expireAfter: 720h
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements: []
status:
  providerID: example://web-b
---
apiVersion: v1
kind: Node
metadata:
  name: web-b
  labels:
    karpenter.sh/nodepool: web
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: c7i.xlarge
    topology.kubernetes.io/zone: zone-a
spec:
  providerID: example://web-b
status:
  allocatable: {cpu: 3920m, memory: 6Gi, pods: "58"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-0
  namespace: shop
  labels: {app: cart}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cart, uid: cart, controller: true}]
spec:
  nodeName: web-a
  containers: [{name: app, image: example.invalid/cart, resources: {requests: {cpu: 250m}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: mailer-0
  namespace: shop
  labels: {app: mailer}
  annotations: {karpenter.sh/do-not-disrupt: "true"}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: mailer, uid: mailer, controller: true}]
spec:
  nodeName: web-a
  containers: [{name: app, image: example.invalid/mailer, resources: {requests: {cpu: 100m}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: search-0
  namespace: shop
  labels: {app: search}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: search, uid: search, controller: true}]
spec:
  nodeName: web-b
  containers: [{name: app, image: example.invalid/search, resources: {requests: {cpu: 3500m}}}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cart
  namespace: shop
spec:
  minAvailable: 1
  selector: {matchLabels: {app: cart}}
status: {expectedPods: 1, desiredHealthy: 1, currentHealthy: 1, disruptionsAllowed: 0}
