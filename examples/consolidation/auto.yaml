# Consolidates the pools labelled tier=web during office hours, and returns their Pods from fallback pools.
apiVersion: belay.sh/v1alpha1
kind: ConsolidationPolicy
metadata:
  name: web
spec:
  nodePoolSelector:
    matchLabels:
      tier: web
  mode: Auto
  maintenanceWindows:
    - timezone: Europe/Berlin
      days: [Mon, Tue, Wed, Thu]
      start: "09:00"
      end: "16:00"
  minSaving: 10%
  maxPodsPerHour: 60
  surge:
    pods: true
  returnToPreferred:
    enabled: true
    maxExtraCost: 30%
