"""Runs leaking programs under a real Prometheus, for the tests and for `scripts/demo --alerts`."""
