"""The monitor: alert rules, their saved state, alert delivery, and Prometheus metrics."""
