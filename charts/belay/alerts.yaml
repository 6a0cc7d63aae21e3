# The alerts, under the keys of prometheusRule in values.yaml. ${name} stands for that alert's value of the name.
# Every rule drops the instance and pod labels, so that a change of leader does not restart an alert.

completedFailure:
  alert: NodeRotationCompletedFailureOrExpired
  expr: sum without (instance, pod) (increase(noderotation_completed_total{outcome=~"failure|expired"}[1h])) > 0
  summary: A rotation in pool {{ $labels.nodepool }} ended as {{ $labels.outcome }} within the last hour.

candidatesNotDraining:
  alert: NodeRotationCandidatesNotDraining
  # The second half keeps a series that is younger than the range from counting as all of it.
  expr: |-
    min_over_time((max without (instance, pod) (noderotation_candidates))[${windowRange}:5m]) > 0
    and max without (instance, pod) (noderotation_candidates offset ${windowRange}) > 0
  summary: Pool {{ $labels.nodepool }} has had due nodes for all of the last ${windowRange}.

stalledInWindow:
  alert: NodeRotationStalledInWindow
  expr: |-
    max without (instance, pod) (noderotation_candidates) > 0
    and max without (instance, pod) (noderotation_window_active) == 1
    unless max without (instance, pod) (noderotation_freeze_until_timestamp) > time()
    unless sum without (instance, pod, outcome) (increase(noderotation_completed_total{outcome="success"}[${completionRange}])) > 0
  summary: Pool {{ $labels.nodepool }} has due nodes and an open window, but has rotated none in ${completionRange}.

drainStuck:
  alert: NodeRotationDrainStuck
  expr: max without (instance, pod) (noderotation_drain_stuck) > 0
  summary: A node in pool {{ $labels.nodepool }} is taking longer to drain than its grace period allows.

shortLeadNodes:
  alert: NodeRotationShortLeadNodes
  expr: max without (instance, pod) (noderotation_short_lead_nodes) > 0
  summary: In pool {{ $labels.nodepool }}, {{ $value }} node(s) expire too soon to get the windows that the policy asks for.

retryCountHigh:
  alert: NodeRotationRetryCountHigh
  expr: max without (instance, pod) (noderotation_retry_count) >= 3
  summary: A node in pool {{ $labels.nodepool }} has failed to rotate {{ $value }} times.

forcefulFallback:
  alert: NodeRotationForcefulFallback
  expr: sum without (instance, pod) (increase(noderotation_forceful_fallback_total[1h])) > 0
  summary: A node in pool {{ $labels.nodepool }} was retired without room held for its Pods within the last hour.

policyConflict:
  alert: NodeRotationPolicyConflict
  expr: max without (instance, pod) (noderotation_policy_conflict) > 0
  summary: Pool {{ $labels.nodepool }} is not rotated, because its policy is invalid or ties with another.

poolHalted:
  alert: NodeRotationPoolHalted
  expr: max without (instance, pod) (noderotation_halted) > 0
  summary: Pool {{ $labels.nodepool }} is halted, because Pods did not become Ready on a new node.

blockedNearExpiry:
  alert: NodeRotationBlockedNearExpiry
  expr: max without (instance, pod) (noderotation_blocked_near_expiry) > 0
  summary: In pool {{ $labels.nodepool }}, {{ $value }} node(s) cannot be moved and have only one window left.

consolidationStopped:
  alert: BelayConsolidationStopped
  expr: max without (instance, pod) (belay_consolidation_stopped) > 0
  summary: "Consolidation has stopped in pool {{ $labels.nodepool }}: {{ $labels.reason }}."

catalogStale:
  alert: BelayCatalogStale
  expr: max without (instance, pod) (belay_catalog_stale) > 0
  summary: The catalog cannot be read, and its prices are too old to plan with.

configDegraded:
  alert: BelayConfigDegraded
  expr: max without (instance, pod) (belay_liveconfig_degraded) > 0
  summary: The rollback of LiveConfig {{ $labels.namespace }}/{{ $labels.name }} failed, so its Pods may disagree.

configDrifted:
  alert: BelayConfigDrifted
  expr: max without (instance, pod) (belay_liveconfig_drifted_pods) > 0
  summary: "{{ $value }} Pod(s) of LiveConfig {{ $labels.namespace }}/{{ $labels.name }} hold values that Belay did not set."

brakeOn:
  alert: BelayBrakeOn
  expr: max without (instance, pod) (belay_brake_on) > 0
  summary: Belay has been paused for ${for}, and nodes still expire meanwhile.

standingBy:
  alert: BelayStandingBy
  expr: max without (instance, pod) (belay_standing_by) > 0
  summary: Belay does nothing, because node-rotation-controller is still running.

noLeader:
  alert: BelayNoLeader
  expr: absent(leader_election_master_status{name="belay.belay.sh"} == 1)
  summary: No Belay operator is leading, or none is being scraped.
