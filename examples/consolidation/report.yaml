# Shows what every pool could save, and changes nothing.
apiVersion: belay.sh/v1alpha1
kind: ConsolidationPolicy
metadata:
  name: everything
spec:
  nodePoolSelector: {}
