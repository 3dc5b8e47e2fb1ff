# Prometheus alert rules. Most gauges cover the last hour, and every API replica reports the same, hence `max`.
groups:
  - name: stead
    rules:
      - alert: SteadOutcomeUnknown
        expr: max by (agent) (stead_unknown_effects) > 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Nobody knows whether a write of {{ $labels.agent }} happened. See `stead reviews`."
      - alert: SteadModelUnavailable
        expr: max by (agent) (stead_waiting_for_model) > 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} runs of {{ $labels.agent }} wait for their model's provider, and their time is running."
      - alert: SteadEscalations
        expr: max by (agent, version) (stead_escalation_rate > 0.2 and stead_ended >= 10)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.agent }} hands {{ $value | humanizePercentage }} of its runs to a person."
      - alert: SteadLoops
        expr: max by (agent, version) (stead_endings{reason="loop_detected"}) >= 3
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} runs of {{ $labels.agent }} went round in circles."
      - alert: SteadToolErrors
        expr: max by (agent, version) (stead_tool_error_rate > 0.15 and stead_tool_calls >= 20)
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the tool calls of {{ $labels.agent }} fail."
      - alert: SteadCostDoubled
        expr: >
          max by (agent) (stead_usd_per_resolved_run and stead_ended >= 10)
          > 2 * avg by (agent) (avg_over_time(stead_usd_per_resolved_run[1d] offset 2h))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A resolved run of {{ $labels.agent }} costs over twice what it did in the last day."
      - alert: SteadApprovalIsAReflex
        expr: max by (agent, version) (stead_reflex_approval_rate > 0.8 and stead_decisions >= 20)
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "Reviews of {{ $labels.agent }} are approved faster than anyone can read them."
