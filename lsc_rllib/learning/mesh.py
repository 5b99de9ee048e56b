"""Processes that learn one policy, joined by `torch.distributed`."""

import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed


class Broken(ConnectionError):
    """Another learner has died, or has not answered in time."""


def open_meeting(host: str) -> Any:
    """Where the others find the first. By itself it would listen on every address."""
    listener = socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0])
    port = listener.getsockname()[1]
    return distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


class Mesh:
    """One learner's end. The others notice when it is deleted."""

    def __init__(self, meeting: Any, rank: int, size: int, host: str, seconds: float) -> None:
        """`meeting` is the first learner's, or its (host, port)."""
        self._rank, self._size, timeout = rank, size, timedelta(seconds=seconds)
        try:
            with ThreadPoolExecutor(1) as thread:
                self._group = thread.submit(_join, meeting, rank, size, host, timeout).result()
        except RuntimeError as error:
            raise Broken(str(error)) from None

    def most(self, count: int) -> int:
        counts = torch.zeros(self._size)
        counts[self._rank] = count
        return int(self._sum(counts).max())

    def average(self, parameters: Sequence[Tensor], counted: bool) -> None:
        """Give each the mean of its gradients, over the learners that are `counted`."""
        parts = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        flat = torch.cat([*(each.ravel() for each in parts), parts[0].new_tensor([counted])])
        means = self._sum(flat)[:-1].div_(flat[-1]).split([each.numel() for each in parts])
        for parameter, mean in zip(parameters, means, strict=True):
            parameter.grad = mean.view_as(parameter)

    def _sum(self, values: Tensor) -> Tensor:
        try:
            self._group.allreduce([values]).wait()
        except RuntimeError as error:
            raise Broken(str(error)) from None
        return values


def _join(meeting: Any, rank: int, size: int, host: str, timeout: timedelta) -> Any:
    """Gloo's threads inherit this one's scheduling.

    By default one that wakes takes the core from another, and then spins on that one's lock for a
    whole time slice. That makes a small exchange six times as slow.
    """
    with suppress(AttributeError, OSError):  # Only Linux has it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gloo: Any = distributed.ProcessGroupGloo
    options = gloo._Options()
    options._devices, options._timeout = [gloo.create_device(hostname=host)], timeout
    store = distributed.TCPStore(meeting[0], meeting[1], timeout=timeout) if rank else meeting
    store.set_timeout(timeout)
    return gloo(store, rank, size, options)
