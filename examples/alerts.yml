# Prometheus rules for the signs of a wedged host. docs/monitoring.md has the rest.
groups:
  - name: seat
    rules:
      - alert: SeatWaitersAgeing
        expr: seat_oldest_waiter_age_seconds > 240 unless on (instance) seat_draining == 1
        for: 1m
        annotations:
          summary: A waiter for {{ $labels.queue }} is four minutes old; see `seatctl queue`
      - alert: SeatSliceNearTasksMax
        expr: seat_slice_tasks / seat_slice_tasks_limit > 0.85
        for: 2m
        annotations:
          summary: agent.slice will soon refuse forks; see `seat top`
      - alert: SeatLockRotated
        expr: seat_recent_events{kind="lock-rotated"} > 0
        annotations:
          summary: A stray process held the authority's lock; see `seat events`
      - alert: SeatMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*seat.prom"} > 300
        annotations:
          summary: The authority has not answered for five minutes; run `seatctl doctor`
