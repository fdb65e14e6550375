"""Two leaks raise their alerts and are cured. The demo shows it, and a test checks it."""

from collections.abc import Callable
from typing import Any

from rig.programs import Programs
from rig.stack import Stack, wait_for

EXPECTED = {"PinledgerMemoryUnreleased", "PinledgerTagLeaking"}


def our_alerts(stack: Stack, programs: Programs) -> list[dict[str, Any]]:
    """The exporter sees the machine's other processes too."""
    return [alert for alert in stack.received if alert["labels"].get("process") in programs.names]


def work_until(
    status: str, stack: Stack, programs: Programs, meanwhile: Callable[[], None] = lambda: None
) -> None:
    """Until the last that the webhook heard of both alerts is `status`: firing or resolved."""

    def has_come() -> bool:
        programs.work()
        last = {a["labels"]["alertname"]: a["status"] for a in our_alerts(stack, programs)}
        meanwhile()
        return all(last.get(name) == status for name in EXPECTED)

    wait_for(f"both alerts to be {status}", has_come)
