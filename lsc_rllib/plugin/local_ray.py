"""An embedded Ray that keeps to this machine."""

import logging
import os
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, services


def start_local_ray(**options: Any) -> None:
    """`ray.init`, on loopback only and with usage statistics off. Options go to `ray.init`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name, this makes 127.0.0.1 the node's address on every system.
    os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] = "0"
    ray_constants.ENABLE_RAY_CLUSTER = False  # Read from there at import.
    # Even with the dashboard and statistics off, this server asks cloud metadata addresses.
    with patch.object(services, "start_api_server", return_value=(None, None)):
        ray.init(
            **{"address": "local", "include_dashboard": False, "logging_level": logging.WARNING}
            | options
        )
