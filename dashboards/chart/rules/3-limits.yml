# Brings five kinds of limit into one shape, and finds what is near one and heading there.
- name: pinledger.limits
  interval: ${step}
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
      expr: min_over_time(limit:pinledger_used:ratio[${limitFloorWindow}]) > ${limitNearRatio}

    - record: workload:pinledger_used:new_peak
      expr: |
        max without (pid, cgroup) (
          limit:pinledger_used:near_floor
            - max_over_time(limit:pinledger_used:near_floor[${limitPeakWindow}] offset ${step})
          > clamp_min(1 - limit:pinledger_used:near_floor, 0) / ${limitHorizonSteps})

    - record: workload:pinledger_room_bytes:running_out
      expr: |
        min without (pid, cgroup) (
          limit:pinledger_size_bytes:max * clamp_min(1 - limit:pinledger_used:ratio, 0)
          and limit:pinledger_used:near_floor)
        and count_over_time(workload:pinledger_used:new_peak[${limitWindow}]) >= ${limitSteps}
