# What tests/dashboards/rig/stack.py runs. Sourced after setup.sh.

install_prometheus_and_alertmanager() {
  unpack_program prometheus prometheus
  if command -v alertmanager >/dev/null; then
    return
  elif unshare --map-root-user --mount true 2>/dev/null; then
    unpack_program prometheus-alertmanager prometheus-alertmanager
  else
    # Unpacked, it finds its templates only in a mount namespace.
    install_packages prometheus-alertmanager
  fi
}
