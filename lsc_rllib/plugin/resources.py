"""What a run asks of the machine, against what there is."""

import os
from collections.abc import Mapping
from warnings import warn

import ray
import torch
from ray._common.utils import get_system_memory
from ray._private.utils import get_num_cpus

_ADVICE = {
    "CPU": "Lower num_env_runners, evaluation's, num_learners or num_cpus_for_main_process.",
    "GPU": "Lower num_gpus or num_gpus_per_env_runner.",
    "memory": "Lower replay_bytes.",
}
_PROCESS_BYTES = 10**9  # Python, torch and Ray, apart from replay.


def usable_cpus() -> int:
    """Ray heeds a container's quota, but not the cores that a scheduler has given this process."""
    return min(os.process_cpu_count() or 1, get_num_cpus(override_docker_cpu_warning=True))


def learner_cpus(runner_cpus: float) -> int:
    """Two where they are to be had: a trial that asks for more than exist waits for ever."""
    cpus = [usable_cpus()]
    if ray.is_initialized():
        cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    return 2 if min(max(cpus), sum(cpus) - runner_cpus) >= 2 else 1


def check_request(request: Mapping[str, float]) -> None:
    """Refuse what a Ray that this process started can never grant. A cluster may yet grow."""
    if not ray.is_initialized():
        return
    node, total = ray._private.worker._global_node, ray.cluster_resources()
    for name, amount in request.items():
        if amount > total.get(name, 0):
            unit = {"CPU": "CPUs", "GPU": "GPUs", "memory": "bytes of memory"}.get(name, name)
            needs, has = f"This run needs {amount:,.15g} {unit}", f"{total.get(name, 0):,.15g}"
            if node and node.head:
                raise ValueError(f"{needs}, but the local Ray has {has}. {_ADVICE.get(name, '')}")
            warn(f"{needs}, and waits for them: the cluster has {has}.", stacklevel=2)


def check_learner(replay_bytes: int, gpus: float) -> None:
    """Refuse a learner that this machine cannot hold."""
    if replay_bytes + _PROCESS_BYTES > (memory := get_system_memory()):
        raise ValueError(
            f"replay_bytes asks for {replay_bytes / 1e9:,.1f} GB, but this machine has "
            f"{memory / 1e9:.1f} GB, of which the rest of the run needs {_PROCESS_BYTES / 1e9:g}."
        )
    if gpus > torch.cuda.device_count():
        raise ValueError(f"num_gpus={gpus}, but torch finds no GPU on this machine.")
