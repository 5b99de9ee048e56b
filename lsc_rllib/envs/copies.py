"""A process's copies of the user's environment, which may be dear to open and must be closed."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


class Copies:
    """Each is opened when it is first needed. All who play take turns on the same ones."""

    def __init__(self, name: str, make: Callable[[int], Any]) -> None:
        """`make` takes the copy's index."""
        self.envs: list[Any] = []
        self._name, self.make = name, make
        weakref.finalize(self, _close, self.envs)

    def open(self, count: int) -> list[Any]:
        while len(self.envs) < count:
            env = self.make(len(self.envs))
            if any(env is other for other in self.envs):
                raise ValueError(
                    f"{self._name} must make a new environment each time, since LSC steps several. "
                    "If there can be only one, set num_envs_per_env_runner=1."
                )
            self.envs.append(env)
        return self.envs[:count]

    def close(self) -> None:
        _close(self.envs)


def _close(envs: list[Any]) -> None:
    """All of them, even if one fails to."""
    with ExitStack() as closing:
        while envs:
            if close := getattr(envs.pop(), "close", None):
                closing.callback(close)
