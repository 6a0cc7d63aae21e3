apiVersion: noderotation.io/v1alpha1
kind: RotationPolicy
metadata:
  name: nights
spec:
  nodePoolSelector:
    matchLabels:
      workload: general
  maintenanceWindows:
    - timezone: Europe/Berlin
      days: [Tue, Thu]
      start: "23:00"
      end: "01:00"
  exclusions:
    - name: Year end
      start: "2030-12-23"
      end: "2031-01-01"
  rotateDrifted: true
  surge:
    pods: true
