basis: requested, not measured
by: label:team
notes:
- 'work that ended before 2026-11-03T00:00:00Z may be missing: records expire after
  32d here (recordRetentionSeconds)'
- '1 record: the gang or run started and has no usage; usage.enabled was false, or
  a gang''s pods are charged to their runs'
- '1 pod: counted only until accounting stopped; is usage.enabled false?'
- '1 pod: deleted while no scheduler ran, and counted only until one last did'
- '2 pods: stored by an older release without times, so the part within the period
  is an estimate'
- '1 pod: stored together with others, so the part within the period is an estimate'
- '2 pods: shown as (unknown), since an older release stored no label team'
- '1 pod: shown as (unknown), since the record had no room for the label team'
rows:
- usage:
    basis: requested, not measured
    cost: 2.4
    pods: 1
    resources:
      cpu:
        amount: 24
        cost: 2.4
        unit: core-hours
- label: (unknown)
  usage:
    basis: requested, not measured
    cost: 9.6
    pods: 3
    resources:
      cpu:
        amount: 96
        cost: 9.6
        unit: core-hours
- label: "=1+1\e[2J"
  usage:
    basis: requested, not measured
    cost: 2.4
    pods: 1
    resources:
      cpu:
        amount: 24
        cost: 2.4
        unit: core-hours
- label: speech
  usage:
    basis: requested, not measured
    cost: 12
    pods: 4
    resources:
      cpu:
        amount: 120
        cost: 12
        unit: core-hours
since: "2026-11-01T00:00:00Z"
total:
  usage:
    basis: requested, not measured
    cost: 26.4
    pods: 9
    resources:
      cpu:
        amount: 264
        cost: 26.4
        unit: core-hours
until: "2026-12-01T00:00:00Z"
Warning: work that ended before 2026-11-03T00:00:00Z may be missing: records expire after 32d here (recordRetentionSeconds)
Warning: 1 record: the gang or run started and has no usage; usage.enabled was false, or a gang's pods are charged to their runs
Warning: 1 pod: counted only until accounting stopped; is usage.enabled false?
Warning: 1 pod: deleted while no scheduler ran, and counted only until one last did
Warning: 2 pods: stored by an older release without times, so the part within the period is an estimate
Warning: 1 pod: stored together with others, so the part within the period is an estimate
Warning: 2 pods: shown as (unknown), since an older release stored no label team
Warning: 1 pod: shown as (unknown), since the record had no room for the label team
