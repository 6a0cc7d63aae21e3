# A status of format version 1, half-way through its second transaction. Every release must read it.
# Add a sample for each new version; do not edit this one.
formatVersion: 1
observedGeneration: 2
phase: Applying
inSync: 3/3
edit: {digest: 0123456789abcdef, generation: 2, phase: Applying}
committed: {service.ticker-interval: "20"}
selector: app=db
live:
  pods:
    - {name: db-0, uid: uid-0, port: $PORT0, process: A1, started: 4000000000}
    - {name: db-1, uid: uid-1, port: $PORT1, process: A2, started: 4000000000}
    - {name: db-2, uid: uid-2, port: $PORT2, process: A3, started: 4000000000}
  settings:
    - {key: service.ticker-interval, podIndexes: 0-2, old: "7", wanted: "20", observed: "20", state: Applied}
transaction:
  id: 2
  phase: Applying
  intent: {service.ticker-interval: "30"}
  selector: app=db
  steps: [{}]
  stage: Rest
  deadline: "2100-01-01T00:00:00.000000Z"
  pods:
    - {name: db-0, uid: uid-0, port: $PORT0, process: A1, started: 4000000000}
    - {name: db-1, uid: uid-1, port: $PORT1, process: A2, started: 4000000000}
    - {name: db-2, uid: uid-2, port: $PORT2, process: A3, started: 4000000000}
  settings:
    - {key: service.ticker-interval, pods: [db-0], old: "20", wanted: "30", observed: "30", state: Applied}
    - {key: service.ticker-interval, pods: [db-1, db-2], old: "20", wanted: "30", observed: "20", state: Writing}
