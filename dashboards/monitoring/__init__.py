"""Makes the rule file and the dashboards."""

from pathlib import Path

DASHBOARDS = Path(__file__).resolve().parents[1]
