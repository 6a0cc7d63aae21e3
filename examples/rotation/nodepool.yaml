apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
  labels:
    workload: general
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
      expireAfter: 480h
      terminationGracePeriod: 1h
  disruption:
    consolidateAfter: 10m
    budgets:
      - nodes: 10%
      # Drift waits for a window: the policy has rotateDrifted.
      - nodes: "0"
        reasons: [Drifted]
