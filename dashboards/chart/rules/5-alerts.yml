# No alert has a pid among its labels, and none of a workload has `for`, which a restart would
# reset. They count steps instead.
- name: pinledger.alerts
  interval: ${step}
  rules:
    - alert: PinledgerMemoryUnreleased
      expr: |
        workload:pinledger_unreleased_bytes:over_threshold
        and count_over_time(workload:pinledger_unreleased_bytes:over_threshold[${unreleasedWindow}]) >= ${unreleasedSteps}
      keep_firing_for: ${restartGap}
      labels:
        severity: warning
      annotations:
        summary: Freed pinned memory is still held by the kernel.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B unreleased
          in its process {{ $labels.process }}. The driver or a forked child keeps it.
        runbook_url: ${runbookUrl}#pinledgermemoryunreleased

    # The last part is for pools of older releases, which give no verdict.
    - alert: PinledgerTagLeaking
      expr: |
        sum without (pid) (pid:pinledger_leaked_bytes:lasting)
        or sum without (pid) (pid:pinledger_leaked_bytes:kept)
          and on (job, instance, workload, process) workload:pinledger_processes:count
        or sum without (leak) (workload:pinledger_leak_bytes:leaking{leak="aged"})
          unless on (job, instance, workload, process, pool) workload:pinledger_leaking_lines:sum
      keep_firing_for: ${restartGap}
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
        runbook_url: ${runbookUrl}#pinledgertagleaking

    - alert: PinledgerUntrackedGrowing
      expr: sum without (leak) (workload:pinledger_leak_bytes:leaking{leak="untracked"})
      keep_firing_for: ${restartGap}
      labels:
        severity: warning
      annotations:
        summary: Memory pinned outside any pool keeps growing.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has grown steadily to about
          {{ $value | humanize1024 }}B of untracked memory in its process {{ $labels.process }}.
        runbook_url: ${runbookUrl}#pinledgeruntrackedgrowing

    - alert: PinledgerPinsOutliveProcesses
      expr: |
        pinledger_node_unattributed_bytes > ${unattributedMiB} * 2^20
        and pinledger_node_cuda_processes == 0
      for: ${unattributedFor}
      labels:
        severity: warning
      annotations:
        summary: Memory is pinned on a node with no CUDA process.
        description: >-
          {{ $labels.instance }} has about {{ $value | humanize1024 }}B of unattributed pins and no CUDA process.
          {{- with printf "topk(1, max_over_time(timestamp(workload:pinledger_processes:count{instance=%q})[1d:${step}]))" $labels.instance | query }}
          The last workload there was {{ first . | label "workload" }}.{{ end }}
        runbook_url: ${runbookUrl}#pinledgerpinsoutliveprocesses

    - alert: PinledgerBudgetRunningOut
      expr: workload:pinledger_room_bytes:running_out{limit=~"budget|group_budget"}
      keep_firing_for: ${restartGap}
      labels:
        severity: critical
      annotations:
        summary: A budget of pinned memory is nearly spent, and use is rising.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B left in the budget of
          {{ if $labels.group }}group {{ $labels.group }}{{ else }}pool {{ $labels.pool }} (process {{ $labels.process }}){{ end }},
          and use is rising. Allocations will fail when it is spent.
        runbook_url: ${runbookUrl}#pinledgerbudgetrunningout

    - alert: PinledgerMemoryLimitRunningOut
      expr: workload:pinledger_room_bytes:running_out{limit="cgroup"}
      keep_firing_for: ${restartGap}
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
        runbook_url: ${runbookUrl}#pinledgermemorylimitrunningout

    - alert: PinledgerNodeMemoryRunningOut
      expr: |
        workload:pinledger_room_bytes:running_out{limit=~"node|numa"}
        and on (job, instance) pinledger_node_cuda_processes > 0
      keep_firing_for: ${restartGap}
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
        runbook_url: ${runbookUrl}#pinledgernodememoryrunningout

    - alert: PinledgerAllocationsFailing
      expr: |
        sum_over_time(workload:pinledger_allocation_failures:new[${failureWindow}])
        and count_over_time(workload:pinledger_allocation_failures:new[${failureWindow}]) >= ${failureSteps}
        and workload:pinledger_allocation_failures:new
      keep_firing_for: ${restartGap}
      labels:
        severity: critical
      annotations:
        summary: Allocations of pinned memory keep failing.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} had {{ $value | humanize }} failed allocations
          in ${failureWindow} (process {{ $labels.process }}, pool {{ $labels.pool }}).
          {{- with printf "topk(1, sum by (reason) (pid:pinledger_allocation_failures:nonzero{instance=%q, pool=%q} and on (job, instance, pid) pid:pinledger_process:info{workload=%q}))" $labels.instance $labels.pool $labels.workload | query }}
          Most were {{ first . | label "reason" }}.{{ end }}
          {{- with printf "sum(workload:pinledger_reserved_bytes:sum{instance=%q, workload=%q})" $labels.instance $labels.workload | query }}
          It has {{ first . | value | humanize1024 }}B reserved.{{ end }}
        runbook_url: ${runbookUrl}#pinledgerallocationsfailing

    - alert: PinledgerFreesStuck
      expr: |
        sum without (pid, state) (
          (pinledger_pool_bytes{state="pending"} > 0
            and on (job, instance, pid, pool) pinledger_stream_stall_seconds > ${stuckSeconds})
            * on (job, instance, pid) group_left (workload, namespace, pod, container) pid:pinledger_process:info)
      keep_firing_for: ${restartGap}
      labels:
        severity: warning
      annotations:
        summary: Freed blocks wait for a stream that does not advance.
        description: >-
          {{ $labels.workload }} on {{ $labels.instance }} has {{ $value | humanize1024 }}B pending, and a stream
          that has passed no block for over {{ ${stuckSeconds} | humanizeDuration }}
          (process {{ $labels.process }}, pool {{ $labels.pool }}).
        runbook_url: ${runbookUrl}#pinledgerfreesstuck

    # Any user can leave a malformed file in /dev/shm, and it hides nothing.
    - alert: PinledgerExporterBlind
      expr: |
        sum without (source) (label_replace(1 - pinledger_source_readable > 0, "cannot_read", "$1", "source", "(.*)"))
        or label_replace(pinledger_unreadable_processes > 0, "cannot_read", "processes", "", "")
        or label_replace(
          sum without (reason) (pinledger_ledgers_skipped{reason!~"malformed|not_a_file"}) > 0,
          "cannot_read", "ledgers", "", "")
      for: ${exporterFor}
      labels:
        severity: warning
      annotations:
        summary: The exporter can't see everything on its node.
        description: >-
          The exporter on {{ $labels.instance }} can't read
          {{ if match "^(processes|ledgers)$" $labels.cannot_read }}{{ $value }} of its {{ else }}the {{ end }}{{ $labels.cannot_read }}.
          A leak there may raise no alert.
        runbook_url: ${runbookUrl}#pinledgerexporterblind

    - alert: PinledgerExporterDown
      expr: up{job="${job}"} == 0
      for: ${exporterFor}
      labels:
        severity: warning
      annotations:
        summary: The exporter does not answer.
        description: >-
          The exporter on {{ $labels.instance }} has not answered for ${exporterFor}.
          A leak there raises no alert.
        runbook_url: ${runbookUrl}#pinledgerexporterdown

    - alert: PinledgerExporterAbsent
      expr: absent(up{job="${job}"})
      for: ${exporterFor}
      labels:
        severity: warning
      annotations:
        summary: Prometheus knows of no exporter.
        description: >-
          Prometheus has had no target in the job ${job} for ${exporterFor}.
        runbook_url: ${runbookUrl}#pinledgerexporterabsent
