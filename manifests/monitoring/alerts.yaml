groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: absent(muster_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Muster replica is scheduling. Run kubectl muster doctor.
      - alert: MusterGangsAreParked
        expr: sum by (reason) (muster_waiting_gangs{reason=~"RequeuingLimitExceeded|InvalidPodGroup|PodGroupNotFound"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} gangs cannot start without help ({{ $labels.reason }}). Run kubectl muster queue -A."
      - alert: MusterGangsKeepFailing
        expr: sum(increase(muster_gang_evictions_total{reason="PodsReadyTimeout"}[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Gangs are being evicted for not getting ready. Their PodsReadyTimeout Events name the pods and nodes.
      - alert: MusterLimitIsSaturated
        expr: muster_limit_waiting > 0
        for: 2h
        labels: {severity: info}
        annotations:
          summary: "Work has waited on {{ $labels.kind }} {{ $labels.limit }} in {{ $labels.namespace }} for two hours."
