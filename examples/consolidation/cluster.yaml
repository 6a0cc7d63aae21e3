# A made-up cluster, cut down to what `belay status` reads.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
  labels: {tier: web}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: []
---
apiVersion: v1
kind: Node
metadata:
  name: web-1
  labels: {karpenter.sh/nodepool: web}
---
apiVersion: v1
kind: Node
metadata:
  name: web-2
  labels: {karpenter.sh/nodepool: web}
---
apiVersion: belay.sh/v1alpha1
kind: ConsolidationPolicy
metadata:
  name: web
  generation: 1
spec:
  nodePoolSelector:
    matchLabels: {tier: web}
  mode: Approve
status:
  observedGeneration: 1
  pools:
    - name: web
      state: Proposed
      savingAvailable: "0.09"
      savingRealised: "0.18"
---
apiVersion: belay.sh/v1alpha1
kind: Move
metadata:
  name: consolidation-5d0e41a7
  creationTimestamp: "2026-01-14T10:20:00Z"
spec:
  reason: Consolidation
  policy: web
  approval: Required
  retire: [web-2]
status:
  phase: Proposed
  message: "waiting for: belay approve consolidation-5d0e41a7"
---
apiVersion: belay.sh/v1alpha1
kind: Move
metadata:
  name: consolidation-9b27c3f0
  creationTimestamp: "2026-01-14T10:00:00Z"
spec:
  reason: Consolidation
  policy: web
  retire: [web-0]
status:
  phase: Succeeded
  progress: 3/3
  message: retired web-0
  finishedAt: "2026-01-14T10:05:00Z"
  nodes:
    - {name: web-0, nodeClaim: web-0, nodePool: web}
