# Redis or Valkey with a password. The chart must list the namespace in liveConfig.namespaces.
apiVersion: v1
kind: Secret
metadata:
  name: cache-login
  namespace: data
  labels:
    belay.sh/liveconfig: "true"
stringData:
  password: replace-me
---
apiVersion: belay.sh/v1alpha1
kind: LiveConfig
metadata:
  name: cache
  namespace: data
spec:
  selector:
    matchLabels:
      app: cache
  driver: redis
  credentials:
    secretName: cache-login
  settings:
    maxmemory: 2gb
    maxmemory-policy: allkeys-lru
    slowlog-log-slower-than: 5000
