"""Independent random streams from one seed."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np

Purpose = Literal["worlds", "exploration", "replay", "evaluation"]


def random_stream(config: Mapping[str, Any], purpose: Purpose, worker: int) -> np.random.Generator:
    """RLlib's seed + worker would give seed 0's second worker the episodes of seed 1's first."""
    key = (get_args(Purpose).index(purpose), worker, int(config["in_evaluation"]))
    return np.random.default_rng(np.random.SeedSequence(config["seed"], spawn_key=key))
