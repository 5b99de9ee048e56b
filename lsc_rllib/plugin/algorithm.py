"""LSC as an RLlib algorithm: the paper's Algorithm 1, and its two losses."""

from contextlib import nullcontext
from math import nan
from typing import Any

from ray.rllib.utils import metrics
from torch import Tensor
from torch.nn.functional import mse_loss

from lsc_rllib.learning.measures import summarise
from lsc_rllib.learning.objective import TD, Losses, Objective
from lsc_rllib.plugin import updates
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.plugin.run import Run

_REFILL = 50  # Times the wait before learning starts, at most.


class LSC(Run):
    """Learned structured communication, trained by two DQN losses that a subclass may replace."""

    def action_loss(self, td: TD) -> Tensor:
        """Eq. 3, which trains the encoder, the messages and the action values."""
        return mse_loss(td.chosen, td.targets)

    def weight_loss(self, td: TD) -> Tensor:
        """Eq. 2, which trains the weight generator."""
        return mse_loss(td.chosen, td.targets)

    @classmethod
    def get_default_config(cls) -> LSCConfig:
        return LSCConfig(cls)

    @classmethod
    def get_default_policy_class(cls, config: LSCConfig) -> type[LSCPolicy]:
        return LSCPolicy

    @property
    def losses(self) -> Losses:
        return {"action_loss": self.action_loss, "weight_loss": self.weight_loss}

    def training_step(self) -> dict[str, Any]:
        """Sample, and meanwhile make the updates that the last round's samples paid for."""
        objectives = self._current_objectives()
        if lost := max((each.lost for each in objectives.values()), default=0):
            self._refill(min(lost, self.steps))
        policies = [*map(self.get_policy, objectives)]
        with (
            self._learners.round([*objectives], self._counters) if self._learners else nullcontext()
        ):
            if not all(each.lags for each in objectives.values()):
                self._learn()
            with self._overlap.learning(self._learn, policies), self._timers[metrics.SAMPLE_TIMER]:
                batches = self._sample()
        for id, frames in (pair for _, experience in batches for pair in experience.items()):
            if self._rivalry and not self._rivalry.cleared:
                self._rivalry.see(frames.rewards, frames.sizes)
            if id in objectives:
                self.get_policy(id).learner.observe(frames, objectives[id].hyper)
        updates.take(objectives, batches, self._counters)
        self.env_runner.set_global_vars({"timestep": self.steps})
        return {id: {"learner_stats": self._stats(id)} for id in objectives}

    def _sample(self) -> list[updates.Experience]:
        with self.may_stop():
            return self.sampling.round()

    def _learn(self) -> None:
        with self._timers[metrics.LEARN_ON_BATCH_TIMER]:
            made = updates.learn(self.env_runner, self.objectives, self._counters)
        for id, losses in made.items():
            if losses:
                self._losses[id] |= summarise(losses, [*self._losses[id].keys() & losses[0]])

    def _stats(self, id: str) -> dict[str, float]:
        policy = self.get_policy(id)
        return self._losses[id] | {
            "epsilon": policy.epsilon,
            "cur_lr": policy.hyper.lr_at(self.steps),
        }

    def _refill(self, lost: int) -> None:
        """Stand in for the last `lost` steps, with their ε: a team unlearns on greedy play alone.

        They are counted apart, so that a restore changes neither schedules nor updates.
        """
        done, wanted = 0, min(lost, _REFILL * self.config.num_steps_sampled_before_learning_starts)
        while done < wanted:
            self.env_runner.set_global_vars({"timestep": self.steps - lost + lost * done // wanted})
            for steps, experience in self._sample():
                done += steps
                for id in experience.keys() & self.objectives.keys():
                    self.objectives[id].take(experience[id], 0)
        self.env_runner.set_global_vars({"timestep": self.steps})
        self.env_runner.get_metrics()  # Not today's play: dropped.
        self._counters["num_env_steps_refilled"] += done
        for objective in self.objectives.values():
            objective.lost = 0

    def _current_objectives(self) -> dict[str, Objective]:
        """One for each policy that is trained, which `add_policy` and the like can change."""
        ids = self._trained()
        for id in (id for id in ids if id not in self.objectives):
            ppo = self.get_policy(id).architecture.stochastic
            self._losses[id] = dict.fromkeys([*self.losses, *["policy_loss"] * ppo], nan)
        self.objectives = updates.objectives_for(self.env_runner, ids, self.losses, self.objectives)
        return self.objectives


LSCConfig.algorithm = LSC
