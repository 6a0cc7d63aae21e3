# Aerospike over TLS, as a dry run. Both Secrets need the label belay.sh/liveconfig=true.
apiVersion: belay.sh/v1alpha1
kind: LiveConfig
metadata:
  name: profiles
  namespace: data
spec:
  selector:
    matchLabels:
      app: profiles
  driver: aerospike
  port: 4333
  credentials:
    secretName: profiles-login
  tls:
    secretName: profiles-tls
    serverName: profiles
  dryRun: true
  settings:
    service.proto-fd-max: 30000
    # Belay finds the order: nsup-period before default-ttl, and the timeout on every Pod before the interval on any.
    namespace.users.default-ttl: 30d
    namespace.users.nsup-period: 2m
    network.heartbeat.interval: 250
    network.heartbeat.timeout: 20
    namespace.users.set.sessions.stop-writes-size: 20G
    logging.migrate: debug
  # If the set does not exist yet, the write creates it, which cannot be undone.
  allow:
    - namespace.users.set.sessions.stop-writes-size
  timeouts:
    pod: 10s
    settle: 5s
