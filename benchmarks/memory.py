"""Memory of `lsc train` and all its Ray processes, minute by minute.

Usage: python benchmarks/memory.py MINUTES [ARGUMENTS OF lsc train]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def private(process):
    """Resident bytes less mapped files, whose share depends on what else runs (Linux)."""
    memory = process.memory_info()
    return memory.rss - memory.shared


minutes, *arguments = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    command = [sys.executable, "-m", "lsc_rllib", "train", "--out", folder, "--steps", str(10**9)]
    command += [
        "--env",
        "battle_large_perception",
        "--set",
        "schedule_steps=160000",
        "objective=dqn",
        *arguments,
    ]
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as lsc:
        try:
            for minute in range(1, int(minutes) + 1):
                time.sleep(60)
                own, others = private(lsc), 0
                for child in lsc.children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        others += private(child)
                print(f"{minute:3} min: learner {own / 1e6:,.0f} MB, Ray {others / 1e6:,.0f} MB")
        finally:
            lsc.terminate()
