"""Shows two leaks raising their alerts, through a real Prometheus and Alertmanager."""

import argparse
import sys
import time
from contextlib import closing
from pathlib import Path

from rig.programs import LEAK_MIB_PER_SECOND, Programs
from rig.stack import Stack, running_stack
from rig.story import our_alerts, work_until


def show(stack: Stack, programs: Programs) -> int:
    start = time.monotonic()
    shown = 0

    def show_news() -> None:
        nonlocal shown
        for alert in our_alerts(stack, programs)[shown:]:
            shown += 1
            labels = alert["labels"]
            heading = f"{alert['status'].upper()} {labels['alertname']} ({labels['severity']})"
            print(f"{time.monotonic() - start:4.0f} s  {heading}", flush=True)
            if alert["status"] == "firing":
                for key in ("description", "runbook_url"):
                    print(f"        {alert['annotations'][key]}", flush=True)

    print(
        f"Exporter    http://{stack.exporter}/metrics\n"
        f"Prometheus  http://{stack.prometheus}/api/v1/alerts\n\n"
        "Three programs run on a stand-in CUDA driver:\n"
        f"  {programs.two_gpus.name:16} frees 1 GiB under two GPUs, and the driver keeps it\n"
        f"  {programs.leaker.name:16} forgets {LEAK_MIB_PER_SECOND} MiB a second in tag loader\n"
        f"  {programs.healthy.name:16} loads weights, then fills and empties a queue\n\n"
        "The rules are those shipped, with seconds for minutes. The webhook hears:\n",
        flush=True,
    )
    work_until("firing", stack, programs, show_news)
    print(f"\n{programs.two_gpus.name} ends, and {programs.leaker.name} frees its blocks.\n")
    programs.cure()
    work_until("resolved", stack, programs, show_news)

    processes = [alert["labels"]["process"] for alert in our_alerts(stack, programs)]
    false_alarms = processes.count(programs.healthy.name)
    print(f"\nAlerts for {programs.healthy.name}: {false_alarms}")
    return 1 if false_alarms else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    build = parser.parse_args().build.resolve()
    with running_stack(build) as stack, closing(Programs(build, stack.folder)) as programs:
        return show(stack, programs)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
