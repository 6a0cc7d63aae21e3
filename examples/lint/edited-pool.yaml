# The pool "web" of examples/clusters/fleet.json.gz, without its smallest instance types, and with a smaller budget.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      taints:
        - {key: dedicated, value: web, effect: NoSchedule}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [c7i.xlarge, c7i.2xlarge, c7i.4xlarge, c7i.8xlarge, m7i.xlarge, m7i.2xlarge]
  disruption:
    consolidateAfter: 0s
    budgets:
      - nodes: 20%
