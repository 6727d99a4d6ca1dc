# A rule file for Prometheus. The chart's PrometheusRule has the groups of its role.
groups:
  - name: fleetshare-controller
    rules:
      - alert: FleetshareDown
        expr: absent(fleetshare_paused)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Fleetshare can be scraped.
          description: Pods under a queue or a hard limit may be refused. Run `fleetshare doctor`; `fleetshare pause` lets them by.
      - alert: FleetshareNoLeader
        expr: max(fleetshare_leader and on (instance) fleetshare_paused) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Fleetshare leads.
          description: No pod is released, and shares stand still. See the replicas' logs for why none gets the Lease.
      - alert: FleetsharePaused
        expr: max(fleetshare_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Fleetshare has been paused for an hour.
          description: No queue or hard limit holds. `fleetshare resume` ends that.
      - alert: FleetshareCacheBehind
        expr: fleetshare_watch_up == 0 and on (instance) fleetshare_paused
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot watch {{ $labels.kind }}.
          description: It acts on old figures. `fleetshare doctor` checks its CRDs and rights.
      - alert: FleetshareAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(fleetshare_admission_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One in a hundred reviews takes over 2.5 s.
          description: At 10 s the pod is refused. See the API server's latency, and whether the replicas lack CPU.
      - alert: FleetshareReviewsUndecided
        expr: sum(increase(fleetshare_reviews_total{outcome="undecided"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Pods were refused because no decision was reached in time.
          description: Reservations could not be written. See the replicas' logs.
      - alert: FleetshareCertificateExpires
        expr: min(fleetshare_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week.
          description: Then pods are refused. `fleetshare doctor` says who has to renew it.
      - alert: FleetshareAllocatorNotReady
        expr: max by (namespace, name) (fleetshare_allocator_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: QuotaAllocator {{ $labels.namespace }}/{{ $labels.name }} is not Ready.
          description: "`fleetshare status -n {{ $labels.namespace }}` gives the cause and the cure."
      - alert: FleetshareTenantStarved
        # Of any device: its name has a slash. A model, with an @, would raise the same alert again.
        expr: >-
          fleetshare_tenant_waiting{resource=~"[^@]+/[^@]+"} > 0
          and fleetshare_tenant_used < fleetshare_tenant_share / 2
          and on (namespace) fleetshare_tenant_longest_wait_seconds > 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }} has waited for hours, with less than half of its share of {{ $labels.resource }}."
          description: "`fleetshare explain job/NAME -n {{ $labels.namespace }}` says what is in the way."
      - alert: FleetshareLoanProtected
        expr: fleetshare_tenant_protected{resource=~"[^@]+/[^@]+"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Disruption budgets in {{ $labels.namespace }} keep {{ $value }} {{ $labels.resource }} that it has borrowed."
          description: It can borrow no more. `fleetshare doctor` names the budgets.
      - alert: FleetshareEvictingMuch
        expr: sum(increase(fleetshare_evictions_total[1h])) > 500
        labels: {severity: warning}
        annotations:
          summary: More than 500 pods were evicted in an hour.
          description: "`reclaim: Patient` in the SharePolicy loses less work."
      - alert: FleetshareBudgetLow
        expr: >-
          fleetshare_budget_spent_gpu_hours >= 0.8 * fleetshare_budget_gpu_hours
          and fleetshare_budget_spent_gpu_hours < fleetshare_budget_gpu_hours
          and on (instance) fleetshare_paused
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has spent 80% of its budget of {{ $labels.resource }}."
          description: "`fleetshare status` says when it runs out."
      - alert: FleetshareBudgetSpent
        expr: fleetshare_budget_spent_gpu_hours >= fleetshare_budget_gpu_hours and on (instance) fleetshare_paused
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has spent its budget of {{ $labels.resource }}."
          description: Its new jobs only borrow, or do not start, until the period ends or `budget.gpuHours` is raised.
      - alert: FleetshareHubUnreachable
        expr: max(fleetshare_hub_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agent cannot reach the hub.
          description: Its slices stand still. `fleetshare doctor` checks its credential.
  - name: fleetshare-hub
    rules:
      - alert: FleetshareHubDown
        expr: absent(fleetshare_split_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No hub is splitting the fleet.
          description: Clusters go on with their last slices, and Kueue's new jobs wait. Run `fleetshare doctor` on the hub.
      - alert: FleetshareClusterStale
        expr: max by (cluster) (fleetshare_cluster_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cluster {{ $labels.cluster }} sends no sound report.
          description: It keeps its slices and its part of every limit. `fleetshare status` on the hub says why.
      - alert: FleetshareFleetBudgetLow
        expr: >-
          fleetshare_budget_spent_gpu_hours >= 0.8 * fleetshare_budget_gpu_hours
          and fleetshare_budget_spent_gpu_hours < fleetshare_budget_gpu_hours
          and on (instance) fleetshare_split_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has spent 80% of its budget of {{ $labels.resource }}."
          description: "`fleetshare status` says when it runs out."
      - alert: FleetshareFleetBudgetSpent
        expr: fleetshare_budget_spent_gpu_hours >= fleetshare_budget_gpu_hours and on (instance) fleetshare_split_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has spent its budget of {{ $labels.resource }}."
          description: Its new jobs only borrow, or do not start, until the period ends or `budget.gpuHours` is raised.
