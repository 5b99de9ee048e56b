"""Torch's threads, on a machine that may be busy."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def use_threads(count: int) -> None:
    if count > 1:
        _stop_spinning()
    torch.set_num_threads(count)


@cache
def _stop_spinning() -> ThreadPoolExecutor:
    """Keep a team of idle threads, so that the others sleep while they wait.

    By default they spin for milliseconds, which on a busy machine keeps the core from the thread
    that they wait for. GNU OpenMP spins a hundred times at most once it has more threads than CPUs.
    GOMP_SPINCOUNT does the same, but only if it is set before torch is imported.
    """

    def start_team() -> None:
        torch.get_num_threads()  # A thread's first call would undo the next line.
        torch.set_num_threads(1 + (os.process_cpu_count() or 1))
        torch.ones(2**16)

    (keeper := ThreadPoolExecutor(1)).submit(start_team).result()
    return keeper
