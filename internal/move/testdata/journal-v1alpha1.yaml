# A Move as the first release stores it, half-way through its hand-over. Never edit this file: later releases have
# to read it whole, and carry on from it.
apiVersion: belay.sh/v1alpha1
kind: Move
metadata:
  name: stored
  uid: 6f1c2a52-0d0e-4c0b-9a57-0a4f3c1d2e3f
  finalizers: [belay.sh/undo]
spec:
  reason: Expiry
  policy: weekly
  mode: Complete
  retire: [old]
  avoid: [due]
  surge:
    readyTimeout: 15m0s
    drainTimeout: 1h0m0s
    pods: true
    matchNodeRequirements:
      required: [topology.kubernetes.io/zone]
status:
  phase: HandingOver
  message: waiting for the successor of Pod apps/web-0
  progress: 0/3
  conditions:
    - {type: Finished, status: "False", reason: HandingOver, message: "", lastTransitionTime: "2027-03-01T01:59:00Z"}
    - {type: Succeeded, status: "False", reason: HandingOver, message: "", lastTransitionTime: "2027-03-01T01:59:00Z"}
  startedAt: "2027-03-01T01:59:00Z"
  roomReadyAt: "2027-03-01T01:59:58Z"
  progressAt: "2027-03-01T01:59:58Z"
  nodes:
    - {name: old, nodeClaim: old, nodePool: pool}
  launches:
    - name: launch:1
      nodePool: pool
      requests: {cpu: "3"}
      slots: 3
      required:
        - {key: topology.kubernetes.io/zone, operator: In, values: [a]}
      node: new
      nodeClaim: new
  pods:
    - {pod: apps/web-0, uid: web-0, workload: StatefulSet/web, to: new, state: Leaving, wasReady: true, releasedAt: "2027-03-01T01:59:58Z", since: "2027-02-01T00:00:00Z"}
    - {pod: apps/web-1, uid: web-1, workload: StatefulSet/web, to: new, state: Waiting, wasReady: true, since: "2027-02-01T00:00:00Z"}
    - {pod: apps/web-2, uid: web-2, workload: StatefulSet/web, to: new, state: Waiting, wasReady: true, since: "2027-02-01T00:00:00Z"}
