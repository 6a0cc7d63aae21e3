# Input for `promtool test rules`. Each case has a series that must fire beside ones that must not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a failure is reported for an hour, and a success never
    interval: 1m
    input_series:
      - {series: 'noderotation_completed_total{nodepool="api",outcome="failure"}', values: 0x9 1x90}
      - {series: 'noderotation_completed_total{nodepool="web",outcome="success"}', values: 0+1x100}
    alert_rule_test:
      - eval_time: 5m
        alertname: NodeRotationCompletedFailureOrExpired
        exp_alerts: []
      - eval_time: 30m
        alertname: NodeRotationCompletedFailureOrExpired
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api, outcome: failure}
            exp_annotations: {summary: "A rotation in pool api ended as failure within the last hour."}
      - eval_time: 80m
        alertname: NodeRotationCompletedFailureOrExpired
        exp_alerts: []

  - name: due nodes count across a change of leader, but not after a gap or in a young pool
    interval: 1m
    input_series:
      - {series: 'noderotation_candidates{nodepool="api",pod="a"}', values: 2x59 stale}
      - {series: 'noderotation_candidates{nodepool="api",pod="b"}', values: _x60 2x90}
      - {series: 'noderotation_candidates{nodepool="emptied"}', values: 1x69 0x9 1x70}
      - {series: 'noderotation_candidates{nodepool="young"}', values: _x100 1x50}
    alert_rule_test:
      - eval_time: 110m
        alertname: NodeRotationCandidatesNotDraining
        exp_alerts: []
      - eval_time: 130m
        alertname: NodeRotationCandidatesNotDraining
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "Pool api has had due nodes for all of the last 2h."}

  - name: a pool is stalled unless its window is closed, it is frozen or it makes progress
    interval: 1m
    input_series:
      - {series: 'noderotation_candidates{nodepool="api"}', values: 1x60}
      - {series: 'noderotation_window_active{nodepool="api"}', values: 1x60}
      - {series: 'noderotation_candidates{nodepool="closed"}', values: 1x60}
      - {series: 'noderotation_window_active{nodepool="closed"}', values: 0x60}
      - {series: 'noderotation_candidates{nodepool="frozen"}', values: 1x60}
      - {series: 'noderotation_window_active{nodepool="frozen"}', values: 1x60}
      - {series: 'noderotation_candidates{nodepool="moving"}', values: 1x60}
      - {series: 'noderotation_window_active{nodepool="moving"}', values: 1x60}
      - {series: 'noderotation_freeze_until_timestamp{nodepool="frozen"}', values: 99999x60}
      - {series: 'noderotation_freeze_until_timestamp{nodepool="api"}', values: 0x60}
      - {series: 'noderotation_completed_total{nodepool="moving",outcome="success"}', values: 0x4 1x55}
      - {series: 'noderotation_completed_total{nodepool="api",outcome="success"}', values: 0x60}
    alert_rule_test:
      - eval_time: 20m
        alertname: NodeRotationStalledInWindow
        exp_alerts: []
      - eval_time: 40m
        alertname: NodeRotationStalledInWindow
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "Pool api has due nodes and an open window, but has rotated none in 4h."}

  - name: a stuck drain
    interval: 1m
    input_series:
      - {series: 'noderotation_drain_stuck{nodepool="api"}', values: 1x60}
      - {series: 'noderotation_drain_stuck{nodepool="web"}', values: 0x60}
    alert_rule_test:
      - eval_time: 1m
        alertname: NodeRotationDrainStuck
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "A node in pool api is taking longer to drain than its grace period allows."}

  - name: short lifetimes
    interval: 1m
    input_series:
      - {series: 'noderotation_short_lead_nodes{nodepool="api"}', values: 4x60}
      - {series: 'noderotation_short_lead_nodes{nodepool="web"}', values: 0x60}
    alert_rule_test:
      - eval_time: 1m
        alertname: NodeRotationShortLeadNodes
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "In pool api, 4 node(s) expire too soon to get the windows that the policy asks for."}

  - name: the third failure, not the second
    interval: 1m
    input_series:
      - {series: 'noderotation_retry_count{nodepool="api"}', values: 3x60}
      - {series: 'noderotation_retry_count{nodepool="web"}', values: 2x60}
    alert_rule_test:
      - eval_time: 1m
        alertname: NodeRotationRetryCountHigh
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "A node in pool api has failed to rotate 3 times."}

  - name: a fallback is reported for an hour
    interval: 1m
    input_series:
      - {series: 'noderotation_forceful_fallback_total{nodepool="api"}', values: 0x9 1x90}
    alert_rule_test:
      - eval_time: 5m
        alertname: NodeRotationForcefulFallback
        exp_alerts: []
      - eval_time: 30m
        alertname: NodeRotationForcefulFallback
        exp_alerts:
          - exp_labels: {severity: info, nodepool: api}
            exp_annotations: {summary: "A node in pool api was retired without room held for its Pods within the last hour."}
      - eval_time: 80m
        alertname: NodeRotationForcefulFallback
        exp_alerts: []

  - name: a conflict that lasts
    interval: 1m
    input_series:
      - {series: 'noderotation_policy_conflict{nodepool="api"}', values: 1x60}
      - {series: 'noderotation_policy_conflict{nodepool="web"}', values: 0x60}
    alert_rule_test:
      - eval_time: 10m
        alertname: NodeRotationPolicyConflict
        exp_alerts: []
      - eval_time: 20m
        alertname: NodeRotationPolicyConflict
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "Pool api is not rotated, because its policy is invalid or ties with another."}

  - name: a halted pool
    interval: 1m
    input_series:
      - {series: 'noderotation_halted{nodepool="api"}', values: 1x60}
      - {series: 'noderotation_halted{nodepool="web"}', values: 0x60}
    alert_rule_test:
      - eval_time: 1m
        alertname: NodeRotationPoolHalted
        exp_alerts:
          - exp_labels: {severity: critical, nodepool: api}
            exp_annotations: {summary: "Pool api is halted, because Pods did not become Ready on a new node."}

  - name: a change of leader does not restart the wait
    interval: 1m
    input_series:
      - {series: 'noderotation_blocked_near_expiry{nodepool="api",pod="a"}', values: 2x9 stale}
      - {series: 'noderotation_blocked_near_expiry{nodepool="api",pod="b"}', values: _x10 2x20}
      - {series: 'noderotation_blocked_near_expiry{nodepool="web"}', values: 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: NodeRotationBlockedNearExpiry
        exp_alerts: []
      - eval_time: 16m
        alertname: NodeRotationBlockedNearExpiry
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api}
            exp_annotations: {summary: "In pool api, 2 node(s) cannot be moved and have only one window left."}

  - name: stopped consolidation names its reason
    interval: 1m
    input_series:
      - {series: 'belay_consolidation_stopped{nodepool="api",reason="Loop"}', values: 1x30}
      - {series: 'belay_consolidation_stopped{nodepool="api",reason="Conflict"}', values: 0x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: BelayConsolidationStopped
        exp_alerts: []
      - eval_time: 20m
        alertname: BelayConsolidationStopped
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: api, reason: Loop}
            exp_annotations: {summary: "Consolidation has stopped in pool api: Loop."}

  - name: a stale catalog
    interval: 1m
    input_series:
      - {series: 'belay_catalog_stale', values: 0x9 1x50}
    alert_rule_test:
      - eval_time: 35m
        alertname: BelayCatalogStale
        exp_alerts: []
      - eval_time: 45m
        alertname: BelayCatalogStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The catalog cannot be read, and its prices are too old to plan with."}

  - name: a failed rollback
    interval: 1m
    input_series:
      - {series: 'belay_liveconfig_degraded{namespace="db",name="cache"}', values: 1x9}
      - {series: 'belay_liveconfig_degraded{namespace="db",name="store"}', values: 0x9}
    alert_rule_test:
      - eval_time: 2m
        alertname: BelayConfigDegraded
        exp_alerts:
          - exp_labels: {severity: critical, namespace: db, name: cache}
            exp_annotations: {summary: "The rollback of LiveConfig db/cache failed, so its Pods may disagree."}

  - name: a hand edit that stays
    interval: 1m
    input_series:
      - {series: 'belay_liveconfig_drifted_pods{namespace="db",name="cache"}', values: 2x70}
      - {series: 'belay_liveconfig_drifted_pods{namespace="db",name="store"}', values: 1x30 0x40}
    alert_rule_test:
      - eval_time: 50m
        alertname: BelayConfigDrifted
        exp_alerts: []
      - eval_time: 65m
        alertname: BelayConfigDrifted
        exp_alerts:
          - exp_labels: {severity: info, namespace: db, name: cache}
            exp_annotations: {summary: "2 Pod(s) of LiveConfig db/cache hold values that Belay did not set."}

  - name: a standby or another operator's leader is no leader
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{name="belay.belay.sh",pod="a"}', values: 1x19 stale}
      - {series: 'leader_election_master_status{name="belay.belay.sh",pod="b"}', values: 0x40}
      - {series: 'leader_election_master_status{name="other"}', values: 1x40}
    alert_rule_test:
      - eval_time: 25m
        alertname: BelayNoLeader
        exp_alerts: []
      - eval_time: 35m
        alertname: BelayNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Belay operator is leading, or none is being scraped."}

  - name: a brake that was forgotten
    interval: 1m
    input_series:
      - {series: 'belay_brake_on', values: 1x370}
    alert_rule_test:
      - eval_time: 5h
        alertname: BelayBrakeOn
        exp_alerts: []
      - eval_time: 365m
        alertname: BelayBrakeOn
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Belay has been paused for 6h, and nodes still expire meanwhile."}

  - name: a switch that was not finished
    interval: 1m
    input_series:
      - {series: 'belay_standing_by', values: 1x70 0x10}
    alert_rule_test:
      - eval_time: 30m
        alertname: BelayStandingBy
        exp_alerts: []
      - eval_time: 65m
        alertname: BelayStandingBy
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations: {summary: "Belay does nothing, because node-rotation-controller is still running."}
      - eval_time: 75m
        alertname: BelayStandingBy
        exp_alerts: []
