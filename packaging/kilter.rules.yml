# Prometheus's alerts on a watcher that it scrapes as the job "kilter".
groups:
  # A watcher cannot tell of its own death. Keep this group, however problems are paged.
  - name: kilter-watcher
    rules:
      - alert: KilterWatcherDown
        expr: up{job="kilter"} == 0 or absent(up{job="kilter"})
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "Nobody is watching the cluster: the watcher {{ $labels.instance }} does not answer"
      - alert: KilterWatcherStalled
        # On 10,000 nodes, drift is judged every 1,000 s.
        expr: kilter_watch_duty_age_seconds{duty="outages"} > 120 or kilter_watch_duty_age_seconds > 1800
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "The watcher {{ $labels.instance }} has not done its duty {{ $labels.duty }} for {{ $value | humanizeDuration }}"
      - alert: KilterReceiverFailing
        expr: kilter_receiver_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.receiver }} is not being told of problems"

  # Leave this group out if the watcher tells Alertmanager itself, or each problem pages twice.
  - name: kilter-problems
    rules:
      - alert: KilterProblem
        expr: kilter_problem_nodes{severity!="note"} unless kilter_problem_silenced == 1
        annotations:
          summary: "A problem of {{ $labels.kind }} on {{ $value }} nodes; see kilter status {{ $labels.problem }}"
