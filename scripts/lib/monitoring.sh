# What the tests in tests/dashboards run. Sourced after setup.sh.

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

install_dashboard_tools() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" python3-yaml
  command -v npm >/dev/null || install_packages npm
  unpack_program promtool promtool prometheus
  install_prometheus_and_alertmanager
  command -v systemd-analyze >/dev/null || install_packages systemd
  install_from_conda_forge helm kubernetes-helm
  install_from_conda_forge docker-compose

  local schema=$tools/grafana-schema
  if ! cmp -s {tests/dashboards/schema,"$schema"}/package-lock.json ||
    [[ ! -d $schema/node_modules ]]; then
    echo "Installing Grafana's schema from npm into build/tools"
    mkdir -p "$schema"
    cp tests/dashboards/schema/package{,-lock}.json "$schema"
    (cd "$schema" && npm ci --loglevel=error --ignore-scripts --no-audit >/dev/null)
  fi
}
