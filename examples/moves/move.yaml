# Replaces one node now. `belay move NODE` creates the same and shows its progress.
apiVersion: belay.sh/v1alpha1
kind: Move
metadata:
  name: replace-noisy-node
spec:
  retire: [ip-10-0-1-23.ec2.internal]
  surge:
    readyTimeout: 10m
    pods: true
