# The author meant "no disruption in office hours, and a third of the nodes on Saturday night".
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
      expireAfter: Never
  disruption:
    consolidateAfter: 5m
    budgets:
      - nodes: "0"
        schedule: "0 9 * * mon-fri"
        duration: 8h
      - nodes: 33%
        schedule: "0 2 * * sat"
        duration: 4h
