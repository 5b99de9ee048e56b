"""The figures of docs/performance.md. Each part runs in a process of its own, one at a time."""

import subprocess
import sys
from pathlib import Path

for part in (
    "throughput",
    "time_to_win",
    "busy",
    "small_teams",
    "learners",
    "acting",
    "features",
    "scale",
    "feeding",
    "methods",
):
    print(f"\n## {part}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
