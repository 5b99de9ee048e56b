"""What a picture shows of one step."""

from typing import NamedTuple

import numpy as np


class Scene(NamedTuple):
    positions: np.ndarray  # [N, 2] of the team that is watched.
    weights: np.ndarray  # [N]
    heads: np.ndarray  # [K] agent indices.
    links: np.ndarray  # [E, 2] agent indices; a link and its reverse count once.
    head_links: np.ndarray  # The same, between heads.
    messages: int
    others: dict[str, np.ndarray]  # Positions, by team.
    landmarks: dict[str, np.ndarray]
