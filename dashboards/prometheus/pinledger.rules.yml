# Written by generate.py from chart/rules/ and chart/values.yaml. Edit those.
groups:
# Gives each process the labels of its workload, and sums away the pid, which a restart changes.
- name: pinledger.workloads
  interval: 1m
  rules:
    # kube-state-metrics learns of a restarted container late, and may be down. A process then
    # takes the labels that its pod's process of that name last had, so that its alerts keep theirs.
    - record: pid:pinledger_process:info
      expr: |
        pinledger_process_info
          * on (container_id) group_left (namespace, pod, container)
            topk by (container_id) (1, label_replace(
              kube_pod_container_info{container_id!=""}, "container_id", "$1", "container_id", ".+://(.+)"))
        or on (job, instance, pid)
        pinledger_process_info
          * on (pod_uid, process) group_left (namespace, pod, container)
            topk by (pod_uid, process) (1,
              last_over_time(pid:pinledger_process:info{pod_uid!="", pod!=""}[10m]))
        or on (job, instance, pid)
        pinledger_process_info

    - record: workload:pinledger_processes:count
      expr: count without (pid, cgroup, container_id, pod_uid, slurm_job, rank) (pid:pinledger_process:info)

    - record: workload:pinledger_reserved_bytes:sum
      expr: |
        sum without (pid, pool, device, backing) (
          pinledger_reserved_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: workload:pinledger_tag_live_bytes:sum
      expr: |
        sum without (pid) (
          pinledger_tag_live_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: workload:pinledger_leak_bytes:sum
      labels:
        leak: aged
      expr: |
        sum without (pid) (
          pinledger_tag_aged_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: workload:pinledger_leak_bytes:sum
      labels:
        leak: unreleased
      expr: |
        sum without (pid) (
          pinledger_unreleased_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: workload:pinledger_leak_bytes:sum
      labels:
        leak: untracked
      expr: |
        sum without (pid) (
          pinledger_untracked_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    # This and the next two exist only where something is wrong.
    - record: workload:pinledger_unreleased_bytes:over_threshold
      expr: sum without (leak) (workload:pinledger_leak_bytes:sum{leak="unreleased"}) > 64 * 2^20

    - record: pid:pinledger_allocation_failures:nonzero
      expr: pinledger_allocation_failures_total > 0

    # increase() would miss the process that fails before its first scrape, as in a crash loop.
    - record: workload:pinledger_allocation_failures:new
      expr: |
        sum without (pid, reason) (
          (
            pid:pinledger_allocation_failures:nonzero
              - last_over_time(pid:pinledger_allocation_failures:nonzero[35m] offset 1m)
            or pid:pinledger_allocation_failures:nonzero
          )
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info
          > 0)

# Tells a leak from what looks like one. A sawtooth leaves its floor where it was. Weights and a
# warm-up lift it once, and a cache ever less. More processes lift it too, and are no leak.
- name: pinledger.growth
  interval: 1m
  rules:
    - record: workload:pinledger_leak_bytes:floor_rise
      expr: |
        min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[20m])
          - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[20m] offset 20m)

    - record: workload:pinledger_leak_bytes:steady_rise
      expr: |
        32 * 2^20
          < avg_over_time(workload:pinledger_leak_bytes:floor_rise[45m])
          <= min_over_time(workload:pinledger_leak_bytes:floor_rise[45m]) / 0.5
          <= (
            max_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[20m])
              - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[20m])
          ) / 0.75
        and workload:pinledger_leak_bytes:floor_rise offset 45m
        unless on (job, instance, workload, process)
          workload:pinledger_processes:count > workload:pinledger_processes:count offset 45m

    # The same over hours, for a leak that is small, or comes in rare steps.
    - record: workload:pinledger_leak_bytes:slow_floor_rise
      expr: |
        min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[3h])
          - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[3h] offset 3h)

    - record: workload:pinledger_leak_bytes:slow_steady_rise
      expr: |
        32 * 2^20
          < avg_over_time(workload:pinledger_leak_bytes:slow_floor_rise[6h])
          <= min_over_time(workload:pinledger_leak_bytes:slow_floor_rise[6h]) / 0.5
          <= (
            max_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[3h])
              - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[3h])
          ) / 0.75
        and workload:pinledger_leak_bytes:slow_floor_rise offset 6h
        unless on (job, instance, workload, process)
          workload:pinledger_processes:count > workload:pinledger_processes:count offset 6h

    - record: workload:pinledger_leak_bytes:growing
      expr: |
        workload:pinledger_leak_bytes:sum
        and (workload:pinledger_leak_bytes:steady_rise or workload:pinledger_leak_bytes:slow_steady_rise)

    # A restart hides a leak and does not cure it, so the last finding stands while every process
    # of the workload is young.
    - record: workload:pinledger_leak_bytes:leaking
      expr: |
        last_over_time(workload:pinledger_leak_bytes:growing[100m])
        and workload:pinledger_leak_bytes:sum
        unless on (job, instance, workload, process) (
          pid:pinledger_process:info and on (job, instance, pid) pid:pinledger_process:info offset 100m)
        or workload:pinledger_leak_bytes:growing

# The pools' own verdicts on their lines. These rules only wait until a verdict has lasted, since a
# model that is still loading looks like a leak for a while.
- name: pinledger.verdicts
  interval: 1m
  rules:
    - record: workload:pinledger_leaking_lines:sum
      expr: |
        sum without (pid) (
          pinledger_leaking_lines
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: pid:pinledger_leaked_bytes:labelled
      expr: |
        pinledger_leaked_bytes
          * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info

    - record: workload:pinledger_leaked_bytes:sum
      expr: sum without (pid) (pid:pinledger_leaked_bytes:labelled)

    - record: pid:pinledger_leaked_bytes:lasting
      expr: |
        pid:pinledger_leaked_bytes:labelled
          and ignoring (pid) count_over_time(workload:pinledger_leaked_bytes:sum[30m]) >= 15
        or
        pid:pinledger_leaked_bytes:labelled
          and ignoring (pid) count_over_time(workload:pinledger_leaked_bytes:sum[30m]) >= 3
          and on (job, instance, pid, pool) pinledger_leak_time_left_seconds <= 3600

    # A restart hides a leak and does not cure it, so the verdict that a process ended with is kept.
    - record: pid:pinledger_leaked_bytes:kept
      expr: |
        pid:pinledger_leaked_bytes:lasting
        or (pid:pinledger_leaked_bytes:kept unless on (job, instance, pid) pid:pinledger_process:info)
          and last_over_time(pid:pinledger_leaked_bytes:lasting[30m])

# Brings five kinds of limit into one shape, and finds what is near one and heading there.
- name: pinledger.limits
  interval: 1m
  rules:
    - record: limit:pinledger_size_bytes:max
      labels:
        limit: budget
      expr: |
        pinledger_budget_bytes
          * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info

    - record: limit:pinledger_size_bytes:max
      labels:
        limit: group_budget
      expr: |
        max without (pid, process, pool) (
          pinledger_group_budget_bytes
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)

    - record: limit:pinledger_size_bytes:max
      labels:
        limit: cgroup
      expr: |
        pinledger_cgroup_limit_bytes
          * on (job, instance, cgroup, workload) group_left (namespace, pod, container)
            topk by (job, instance, cgroup, workload) (1, pid:pinledger_process:info)

    - record: limit:pinledger_size_bytes:max
      labels:
        limit: node
      expr: pinledger_node_memory_bytes

    - record: limit:pinledger_size_bytes:max
      labels:
        limit: numa
      expr: pinledger_numa_memory_bytes

    # Free bytes are room, since the pool reuses or releases them before an allocation fails. But it
    # can't release those that a forked child maps.
    # An older exporter gives no room for a cgroup. The sum of its kinds of memory then stands in.
    - record: limit:pinledger_used:ratio
      expr: |
        (
          sum by (job, instance, pid, pool) (pinledger_pool_bytes{state!="free"} or pinledger_inherited_bytes)
            + on (job, instance, pid) group_left () pinledger_unreleased_bytes
        ) / on (job, instance, pid, pool) group_right () limit:pinledger_size_bytes:max{limit="budget"}
        or
        sum by (job, instance, workload, namespace, group) (
          sum by (job, instance, pid, pool) (pinledger_pool_bytes{state!="free"} or pinledger_inherited_bytes)
            * on (job, instance, pid, pool) group_left (group) (pinledger_group_budget_bytes > bool 0)
            * on (job, instance, pid) group_left (workload, namespace) pid:pinledger_process:info
        ) / on (job, instance, workload, namespace, group) group_right ()
          limit:pinledger_size_bytes:max{limit="group_budget"}
        or
        1 - pinledger_cgroup_room_bytes
          / on (job, instance, cgroup, workload) group_right () limit:pinledger_size_bytes:max{limit="cgroup"}
        or
        sum by (job, instance, cgroup, workload) (pinledger_cgroup_memory_bytes{kind!="cache"})
          / on (job, instance, cgroup, workload) group_right () limit:pinledger_size_bytes:max{limit="cgroup"}
        or
        1 - pinledger_node_available_bytes
          / on (job, instance) group_right () limit:pinledger_size_bytes:max{limit="node"}
        or
        1 - pinledger_numa_room_bytes
          / on (job, instance, numa_nodes) group_right () limit:pinledger_size_bytes:max{limit="numa"}

    # This and the next two exist only near a limit.
    - record: limit:pinledger_used:near_floor
      expr: min_over_time(limit:pinledger_used:ratio[90s]) > 0.9

    - record: workload:pinledger_used:new_peak
      expr: |
        max without (pid, cgroup) (
          limit:pinledger_used:near_floor
            - max_over_time(limit:pinledger_used:near_floor[1h] offset 1m)
          > clamp_min(1 - limit:pinledger_used:near_floor, 0) / 60)

    - record: workload:pinledger_room_bytes:running_out
      expr: |
        min without (pid, cgroup) (
          limit:pinledger_size_bytes:max * clamp_min(1 - limit:pinledger_used:ratio, 0)
          and limit:pinledger_used:near_floor)
        and count_over_time(workload:pinledger_used:new_peak[15m]) >= 4

# A fixed number of series for each node, whatever runs there. The fleet's graphs read these.
- name: pinledger.nodes
  interval: 1m
  rules:
    - record: instance:pinledger_reserved_bytes:sum
      expr: sum by (job, instance) (pinledger_reserved_bytes)

    - record: instance:pinledger_os_resident_bytes:sum
      expr: sum by (job, instance) (pinledger_os_resident_bytes)

    - record: instance:pinledger_resident_unknown_bytes:sum
      expr: |
        sum by (job, instance) (
          pinledger_reserved_bytes * on (job, instance, pid, pool) group_left () (1 - pinledger_os_resident_known))

    - record: instance:pinledger_pool_bytes:sum
      expr: sum by (job, instance, state) (pinledger_pool_bytes)

    - record: instance:pinledger_leak_bytes:sum
      expr: |
        sum by (job, instance, leak) (workload:pinledger_leak_bytes:sum)
        or label_replace(sum by (job, instance) (pinledger_node_unattributed_bytes), "leak", "unattributed", "", "")

    - record: instance:pinledger_used:max_ratio
      expr: max by (job, instance, limit) (limit:pinledger_used:ratio)

    - record: instance:pinledger_pin_seconds:rate
      expr: sum by (job, instance) (rate(pinledger_pin_seconds_total[5m]))

    - record: instance:pinledger_unpin_seconds:rate
      expr: sum by (job, instance) (rate(pinledger_unpin_seconds_total[5m]))

    - record: instance:pinledger_allocation_failures:rate
      expr: sum by (job, instance) (rate(pinledger_allocation_failures_total[5m]))

# No alert has a pid among its labels, and none of a workload has `for`, which a restart would
# reset. They count steps instead.
- name: pinledger.alerts
  interval: 1m
  rules:
    - alert: PinledgerMemoryUnreleased
      expr: |
        workload:pinledger_unreleased_bytes:over_threshold
        and count_over_time(workload:pinledger_unreleased_bytes:over_threshold[30m]) >= 10
      keep_firing_for: 10m
      labels:
        severity: warning
      annotations:
        summary: Freed pinned memory is still held by the kernel.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B unreleased
          in its process {{ $labels.process }}. The driver or a forked child keeps it.
        runbook_url: docs/runbook.md#pinledgermemoryunreleased

    # The last part is for pools of older releases, which give no verdict.
    - alert: PinledgerTagLeaking
      expr: |
        sum without (pid) (pid:pinledger_leaked_bytes:lasting)
        or sum without (pid) (pid:pinledger_leaked_bytes:kept)
          and on (job, instance, workload, process) workload:pinledger_processes:count
        or sum without (leak) (workload:pinledger_leak_bytes:leaking{leak="aged"})
          unless on (job, instance, workload, process, pool) workload:pinledger_leaking_lines:sum
      keep_firing_for: 10m
      labels:
        severity: warning
      annotations:
        summary: A tag's blocks are not being freed.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ if $labels.line }}leaked
          {{ $value | humanize1024 }}B from {{ $labels.line }}{{ else }}grown steadily to
          {{ $value | humanize1024 }}B of aged memory{{ end }}{{ with $labels.tag }} in tag {{ . }}{{ end }}
          (process {{ $labels.process }}{{ with $labels.pool }}, pool {{ . }}{{ end }}).
          {{- with printf "min(pinledger_leak_time_left_seconds{instance=%q, pool=%q} and on (job, instance, pid) pid:pinledger_process:info{workload=%q})" $labels.instance $labels.pool $labels.workload | query }}
          At this pace it hits its budget or its memory limit in {{ first . | value | humanizeDuration }}.{{ end }}
        runbook_url: docs/runbook.md#pinledgertagleaking

    - alert: PinledgerUntrackedGrowing
      expr: sum without (leak) (workload:pinledger_leak_bytes:leaking{leak="untracked"})
      keep_firing_for: 10m
      labels:
        severity: warning
      annotations:
        summary: Memory pinned outside any pool keeps growing.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has grown steadily to about
          {{ $value | humanize1024 }}B of untracked memory in its process {{ $labels.process }}.
        runbook_url: docs/runbook.md#pinledgeruntrackedgrowing

    - alert: PinledgerPinsOutliveProcesses
      expr: |
        pinledger_node_unattributed_bytes > 1024 * 2^20
        and pinledger_node_cuda_processes == 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Memory is pinned on a node with no CUDA process.
        description: >-
          {{ $labels.instance }} has about {{ $value | humanize1024 }}B of unattributed pins and no CUDA process.
          {{- with printf "topk(1, max_over_time(timestamp(workload:pinledger_processes:count{instance=%q})[1d:1m]))" $labels.instance | query }}
          The last workload there was {{ first . | label "workload" }}.{{ end }}
        runbook_url: docs/runbook.md#pinledgerpinsoutliveprocesses

    - alert: PinledgerBudgetRunningOut
      expr: workload:pinledger_room_bytes:running_out{limit=~"budget|group_budget"}
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: A budget of pinned memory is nearly spent, and use is rising.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B left in the budget of
          {{ if $labels.group }}group {{ $labels.group }}{{ else }}pool {{ $labels.pool }} (process {{ $labels.process }}){{ end }},
          and use is rising. Allocations will fail when it is spent.
        runbook_url: docs/runbook.md#pinledgerbudgetrunningout

    - alert: PinledgerMemoryLimitRunningOut
      expr: workload:pinledger_room_bytes:running_out{limit="cgroup"}
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: A workload is near its memory limit, and use is rising.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B left under its
          memory limit, and use is rising.
          {{- with printf "sum by (kind) (pinledger_cgroup_memory_bytes{instance=%q, workload=%q, kind!='cache'})" $labels.instance $labels.workload | query }}
          In use:{{ range $i, $kind := sortByLabel "kind" . }}{{ if $i }},{{ end }}
          {{ $kind.Value | humanize1024 }}B {{ $kind.Labels.kind }}{{ end }}.{{ end }}
          {{- with printf "topk(1, limit:pinledger_used:ratio{limit='cgroup', instance=%q, workload=%q})" $labels.instance $labels.workload | query }}
          The limit is that of cgroup {{ first . | label "cgroup" }}.{{ end }}
        runbook_url: docs/runbook.md#pinledgermemorylimitrunningout

    - alert: PinledgerNodeMemoryRunningOut
      expr: |
        workload:pinledger_room_bytes:running_out{limit=~"node|numa"}
        and on (job, instance) pinledger_node_cuda_processes > 0
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: A node with CUDA processes is nearly out of memory, and use is rising.
        description: >-
          {{ $labels.instance }} has {{ $value | humanize1024 }}B of memory left
          {{- with $labels.numa_nodes }} on NUMA node {{ . }}, to which a CUDA process is bound{{ end }},
          and use is rising.
          {{- with printf "topk(1, sum by (workload) (pinledger_process_memory_bytes{instance=%q} * on (job, instance, pid) group_left (workload) pinledger_process_info))" $labels.instance | query }}
          Its largest CUDA workload is {{ first . | label "workload" }}, with {{ first . | value | humanize1024 }}B.{{ end }}
        runbook_url: docs/runbook.md#pinledgernodememoryrunningout

    - alert: PinledgerAllocationsFailing
      expr: |
        sum_over_time(workload:pinledger_allocation_failures:new[35m])
        and count_over_time(workload:pinledger_allocation_failures:new[35m]) >= 5
        and workload:pinledger_allocation_failures:new
      keep_firing_for: 10m
      labels:
        severity: critical
      annotations:
        summary: Allocations of pinned memory keep failing.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} had {{ $value | humanize }} failed allocations
          in 35m (process {{ $labels.process }}, pool {{ $labels.pool }}).
          {{- with printf "topk(1, sum by (reason) (pid:pinledger_allocation_failures:nonzero{instance=%q, pool=%q} and on (job, instance, pid) pid:pinledger_process:info{workload=%q}))" $labels.instance $labels.pool $labels.workload | query }}
          Most were {{ first . | label "reason" }}.{{ end }}
          {{- with printf "sum(workload:pinledger_reserved_bytes:sum{instance=%q, workload=%q})" $labels.instance $labels.workload | query }}
          It has {{ first . | value | humanize1024 }}B reserved.{{ end }}
        runbook_url: docs/runbook.md#pinledgerallocationsfailing

    - alert: PinledgerFreesStuck
      expr: |
        sum without (pid, state) (
          (pinledger_pool_bytes{state="pending"} > 0
            and on (job, instance, pid, pool) pinledger_stream_stall_seconds > 600)
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)
      keep_firing_for: 10m
      labels:
        severity: warning
      annotations:
        summary: Freed blocks wait for a stream that does not advance.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B pending, and a stream
          that has passed no block for over {{ 600 | humanizeDuration }}
          (process {{ $labels.process }}, pool {{ $labels.pool }}).
        runbook_url: docs/runbook.md#pinledgerfreesstuck

    # Any user can leave a malformed file in /dev/shm, and it hides nothing.
    - alert: PinledgerExporterBlind
      expr: |
        sum without (source) (label_replace(1 - pinledger_source_readable > 0, "cannot_read", "$1", "source", "(.*)"))
        or label_replace(pinledger_unreadable_processes > 0, "cannot_read", "processes", "", "")
        or label_replace(
          sum without (reason) (pinledger_ledgers_skipped{reason!~"malformed|not_a_file"}) > 0,
          "cannot_read", "ledgers", "", "")
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The exporter can't see everything on its node.
        description: >-
          The exporter on {{ $labels.instance }} can't read
          {{ if match "^(processes|ledgers)$" $labels.cannot_read }}{{ $value }} of its {{ else }}the {{ end }}{{ $labels.cannot_read }}.
          A leak there may raise no alert.
        runbook_url: docs/runbook.md#pinledgerexporterblind

    - alert: PinledgerExporterDown
      expr: up{job="pinledger"} == 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The exporter does not answer.
        description: >-
          The exporter on {{ $labels.instance }} has not answered for 15m.
          A leak there raises no alert.
        runbook_url: docs/runbook.md#pinledgerexporterdown

    - alert: PinledgerExporterAbsent
      expr: absent(up{job="pinledger"})
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: Prometheus knows of no exporter.
        description: >-
          Prometheus has had no target in the job pinledger for 15m.
        runbook_url: docs/runbook.md#pinledgerexporterabsent
