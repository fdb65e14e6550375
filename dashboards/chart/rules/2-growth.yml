# Tells a leak from what looks like one. A sawtooth leaves its floor where it was. Weights and a
# warm-up lift it once, and a cache ever less. More processes lift it too, and are no leak.
- name: pinledger.growth
  interval: ${step}
  rules:
    - record: workload:pinledger_leak_bytes:floor_rise
      expr: |
        min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${growthWindow}])
          - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${growthWindow}] offset ${growthWindow})

    - record: workload:pinledger_leak_bytes:steady_rise
      expr: |
        ${growthMiB} * 2^20
          < avg_over_time(workload:pinledger_leak_bytes:floor_rise[${growthSpan}])
          <= min_over_time(workload:pinledger_leak_bytes:floor_rise[${growthSpan}]) / ${growthLeastPace}
          <= (
            max_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${growthWindow}])
              - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${growthWindow}])
          ) / ${growthLatestPace}
        and workload:pinledger_leak_bytes:floor_rise offset ${growthSpan}
        unless on (job, instance, workload, process)
          workload:pinledger_processes:count > workload:pinledger_processes:count offset ${growthSpan}

    # The same over hours, for a leak that is small, or comes in rare steps.
    - record: workload:pinledger_leak_bytes:slow_floor_rise
      expr: |
        min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${slowGrowthWindow}])
          - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${slowGrowthWindow}] offset ${slowGrowthWindow})

    - record: workload:pinledger_leak_bytes:slow_steady_rise
      expr: |
        ${growthMiB} * 2^20
          < avg_over_time(workload:pinledger_leak_bytes:slow_floor_rise[${slowGrowthSpan}])
          <= min_over_time(workload:pinledger_leak_bytes:slow_floor_rise[${slowGrowthSpan}]) / ${growthLeastPace}
          <= (
            max_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${slowGrowthWindow}])
              - min_over_time(workload:pinledger_leak_bytes:sum{leak!="unreleased"}[${slowGrowthWindow}])
          ) / ${growthLatestPace}
        and workload:pinledger_leak_bytes:slow_floor_rise offset ${slowGrowthSpan}
        unless on (job, instance, workload, process)
          workload:pinledger_processes:count > workload:pinledger_processes:count offset ${slowGrowthSpan}

    - record: workload:pinledger_leak_bytes:growing
      expr: |
        workload:pinledger_leak_bytes:sum
        and (workload:pinledger_leak_bytes:steady_rise or workload:pinledger_leak_bytes:slow_steady_rise)

    # A restart hides a leak and does not cure it, so the last finding stands while every process
    # of the workload is young.
    - record: workload:pinledger_leak_bytes:leaking
      expr: |
        last_over_time(workload:pinledger_leak_bytes:growing[${growthProbation}])
        and workload:pinledger_leak_bytes:sum
        unless on (job, instance, workload, process) (
          pid:pinledger_process:info and on (job, instance, pid) pid:pinledger_process:info offset ${growthProbation})
        or workload:pinledger_leak_bytes:growing

# The pools' own verdicts on their lines. These rules only wait until a verdict has lasted, since a
# model that is still loading looks like a leak for a while.
- name: pinledger.verdicts
  interval: ${step}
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
          and ignoring (pid) count_over_time(workload:pinledger_leaked_bytes:sum[${leakWindow}]) >= ${leakSteps}
        or
        pid:pinledger_leaked_bytes:labelled
          and ignoring (pid) count_over_time(workload:pinledger_leaked_bytes:sum[${leakWindow}]) >= ${urgentLeakSteps}
          and on (job, instance, pid, pool) pinledger_leak_time_left_seconds <= ${urgentLeakSeconds}

    # A restart hides a leak and does not cure it, so the verdict that a process ended with is kept.
    - record: pid:pinledger_leaked_bytes:kept
      expr: |
        pid:pinledger_leaked_bytes:lasting
        or (pid:pinledger_leaked_bytes:kept unless on (job, instance, pid) pid:pinledger_process:info)
          and last_over_time(pid:pinledger_leaked_bytes:lasting[${leakProbation}])
