"""Starting an embedded Ray that keeps to this machine, or joining a cluster."""

import logging
import os
import socket
import sys
from contextlib import nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants, services

from lsc_rllib.plugin.resources import usable_cpus


def start_local_ray(**options: Any) -> None:
    """`ray.init`, on loopback only and with usage statistics off. Options go to `ray.init`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name, this makes 127.0.0.1 the node's address on every system.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False  # Read from there at import.
    # Even with the dashboard and statistics off, this server asks cloud metadata addresses.
    no_server = patch.object(services, "start_api_server", return_value=(None, None))
    # A signal to our whole process group must leave Ray up until the run is saved.
    apart = patch.object(services, "ConsolePopen", partial(services.ConsolePopen, process_group=0))
    defaults = {"address": "local", "include_dashboard": False, "logging_level": logging.WARNING}
    with no_server, apart if sys.platform == "linux" else nullcontext():
        ray.init(**defaults | {"num_cpus": usable_cpus()} | options)


def ensure_ray(address: str | None = None) -> None:
    """Where RLlib would start a Ray of its own, which reaches off the machine, start ours."""
    if address and address != "local":
        _join_cluster(address)
    elif ray.is_initialized():
        return
    elif address or services.get_ray_address_from_environment(None, None) in (None, "local"):
        start_local_ray()
    else:
        ray.init()


def _join_cluster(address: str) -> None:
    """Connect to the head at HOST:PORT, or with "auto" to the cluster this machine is part of."""
    if address == "auto":
        address = services.get_ray_address_from_environment("auto", None)
    head = urlsplit(f"//{address}")
    try:  # Ray itself would go on trying for minutes.
        if head.path or not head.hostname or not head.port:
            raise ValueError("it must be HOST:PORT or auto")
        socket.create_connection((head.hostname, head.port), timeout=5).close()
    except (OSError, ValueError) as error:
        raise ConnectionError(f"Cannot reach a Ray head at {address}: {error}.") from None
    if ray.is_initialized():
        raise ValueError(f"Cannot join {address}: this process has a Ray. Leave the address out.")
    ray.init(address=address, logging_level=logging.WARNING)
