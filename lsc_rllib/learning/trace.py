"""A team's last step, by agent name."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lsc_rllib.learning.acting import Decision


class Trace:
    """Each part is worked out when it is first read, so `Team.act` pays nothing for it."""

    def __init__(self, names: Sequence[Hashable], decision: Decision | None) -> None:
        self._names, self._decision = names, decision
        self._rounds = decision.graph.rounds if decision else []

    @cached_property
    def weights(self) -> dict[Any, int]:
        """Each agent's weight in the election, if there is one."""
        if not (self._decision and self._decision.election):
            return {}
        return dict(zip(self._names, self._decision.weights.tolist(), strict=True))

    @cached_property
    def heads(self) -> set[Any]:
        """The elected ones."""
        return (
            {self._names[i] for i in np.flatnonzero(self._decision.heads).tolist()}
            if self._decision
            else set()
        )

    @cached_property
    def rounds(self) -> list[list[tuple[Any, Any]]]:
        """For each round, the (sender, receiver) of each message that set out."""
        names = self._names
        return [[(names[i], names[j]) for i, j in round.pairs()] for round in self._rounds]

    @cached_property
    def links(self) -> list[tuple[Any, Any]]:
        """Those of all rounds."""
        return [link for links in self.rounds for link in links]

    @cached_property
    def messages(self) -> dict[Any, dict[int, np.ndarray]]:
        """What each sender said, by round."""
        said: dict[Any, dict[int, np.ndarray]] = {}
        sent = self._decision.channel.sent if self._decision and self._decision.channel else []
        for number, (round, messages) in enumerate(zip(self._rounds, sent, strict=True)):
            for sender, message in zip(round.senders, messages.numpy(force=True), strict=True):
                said.setdefault(self._names[sender], {})[number] = message
        return said
