"""Independent random streams from one seed."""

from collections.abc import Mapping
from typing import Any, Literal, get_args
from zlib import crc32

import numpy as np

Purpose = Literal["worlds", "exploration", "replay", "evaluation", "channel"]


class Streams:
    """The random streams of one worker or policy.

    RLlib's seed + worker would give seed 0's second worker the episodes of seed 1's first.
    """

    def __init__(self, config: Mapping[str, Any], worker: int, policy: str | None = None) -> None:
        self._owner = [config["seed"], worker, int(config["in_evaluation"])]
        if policy not in (None, "default_policy"):  # Or two policies would explore in step.
            self._owner.append(crc32(str(policy).encode()))
        self._started: dict[Purpose, np.random.Generator] = {}

    def get(self, purpose: Purpose, steps: int = 0) -> np.random.Generator:
        """A stream depends on the `steps` at its first use, so a restarted worker repeats none."""
        if purpose not in self._started:
            seed, *place = self._owner
            entropy = None if seed is None else [seed, steps]
            key = (get_args(Purpose).index(purpose), *place)
            sequence = np.random.SeedSequence(entropy, spawn_key=key)
            self._started[purpose] = np.random.default_rng(sequence)
        return self._started[purpose]

    def get_state(self) -> dict[str, Any]:
        started = {
            purpose: (rng.bit_generator.seed_seq.state, rng.bit_generator.state)  # type: ignore[attr-defined]
            for purpose, rng in self._started.items()
        }
        return {"owner": self._owner, "started": started}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from our own state. Another's, which RLlib hands to every worker, starts anew."""
        self._started = {}
        if state.get("owner") == self._owner:
            for purpose, (sequence, position) in state["started"].items():
                self._started[purpose] = np.random.default_rng(np.random.SeedSequence(**sequence))
                self._started[purpose].bit_generator.state = position
