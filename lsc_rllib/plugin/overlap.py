"""Learning while sampling, with the same result as learning afterwards."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.plugin.resources import usable_cpus
from lsc_rllib.threads import use_threads


class Overlap:
    """Shares the main process's cores between torch's threads and one that learns."""

    def __init__(self, config: LSCConfig, architectures: Sequence[Architecture]) -> None:
        cores = int(np.clip(config.num_cpus_for_main_process, 1, usable_cpus()))
        # A small network gains nothing from a second torch thread; convolutions gain most from it.
        light = config.num_gpus or all(each.encoder == "mlp" for each in architectures)
        # A user's module may draw from torch's one generator, in whichever order the threads come.
        ours = not any(each.custom for each in architectures)
        local = bool(cores > 1 and light and ours and not config.num_env_runners)
        use_threads(cores - local)
        waits = config.num_env_runners and config.num_learners <= 1
        self._thread = ThreadPoolExecutor(1) if local or waits else None
        if self._thread:  # A thread takes torch's number at its first call, and a `Team` varies it.
            self._thread.submit(torch.get_num_threads).result()

    @contextmanager
    def learning(self, learn: Callable[[], None], policies: Sequence[LSCPolicy]) -> Iterator[None]:
        """Call `learn` during the block or after it. The block sees the weights of before."""
        if not self._thread:
            yield
            learn()
            return
        with ExitStack() as stack:
            for policy in policies:
                stack.enter_context(policy.held_still())
            stack.callback(self._thread.submit(learn).result)
            yield
