"""LSC as an RLlib algorithm: the paper's Algorithm 1."""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from pathlib import Path
from time import monotonic
from typing import Any

from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.rllib.utils import metrics
from ray.tune import PlacementGroupFactory

from lsc_rllib.options import look_up, name_of
from lsc_rllib.plugin import checkpoints, resources, workers
from lsc_rllib.plugin.casting import cast
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.envs import TeamEnv, find_creator
from lsc_rllib.plugin.learner import Learner
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.plugin.measured import Measured
from lsc_rllib.plugin.overlap import Overlap
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.plugin.restorable import Restorable
from lsc_rllib.team import FILE_NAME, Origin, Team, file_name

_PROBE_SECONDS = 5
_REFILL = 50  # Times the wait before learning starts, at most.


class LSC(Measured, Restorable):
    """Learned structured communication, trained by two DQN losses."""

    config: LSCConfig

    @classmethod
    def get_default_config(cls) -> LSCConfig:
        return LSCConfig()

    @classmethod
    def get_default_policy_class(cls, config: LSCConfig) -> type[LSCPolicy]:
        return LSCPolicy

    @classmethod
    def default_resource_request(cls, config: Mapping[str, Any]) -> PlacementGroupFactory:
        """RLlib's, and replay's memory, so that Tune starts no more trials than fit."""
        settings = cls.get_default_config().update_from_dict(config)
        learner, *runners = super().default_resource_request(config).bundles
        bundles = [learner | {"memory": settings.replay_bytes}, *runners]
        request = PlacementGroupFactory(bundles, settings.placement_strategy)
        resources.check_request(request.required_resources)
        return request

    def setup(self, config: LSCConfig) -> None:
        config, recipe = self.config, self.config.recipe()
        resources.check_learner(recipe.replay_bytes, 0 if config._fake_gpus else config.num_gpus)
        env = TeamEnv(config, self.env_creator, config.env_config)
        config["policies"], starts = cast(config, env)
        config["initial_team"] = None  # A checkpoint has the weights, and must not need the file.
        config["model"] = config.model | next(iter(config.policies.values())).config["model"]

        ensure_ray()
        resources.check_request(config.runner_resources())
        super().setup(config)
        workers.check_started(self.env_runner_group)
        workers.check_started(self.eval_env_runner_group)
        for id, team in starts.items():
            self.get_policy(id).start_from(team.network)
        self.learners: dict[str, Learner] = {}
        self._overlap = Overlap(
            config, [self.get_policy(id).architecture for id in config.policies]
        )
        self._next_probe = 0.0
        self.env_runner_group.sync_weights()

    def training_step(self) -> dict[str, Any]:
        """Sample, and meanwhile make the updates that the last round's samples paid for."""
        learners, counters = self._current_learners(), self._counters

        if lost := max((learner.lost for learner in learners.values()), default=0):
            self._refill(min(lost, self.steps))

        policies = [learner.policy for learner in learners.values()]
        with self._overlap.learning(self._learn, policies), self._timers[metrics.SAMPLE_TIMER]:
            batches = workers.sample(self.env_runner_group, self.config.sample_timeout_s)

        for steps, experience in batches:
            counters[metrics.NUM_ENV_STEPS_SAMPLED] += steps
            for id, frames in experience.items():
                counters[metrics.NUM_AGENT_STEPS_SAMPLED] += frames.agent_steps
                if id in learners:
                    learners[id].take(frames, steps)

        self.env_runner.set_global_vars({"timestep": self.steps})
        return {id: {"learner_stats": learner.stats} for id, learner in learners.items()}

    def _learn(self) -> None:
        with self._timers[metrics.LEARN_ON_BATCH_TIMER]:
            for learner in self.learners.values():
                team_steps, agent_steps = learner.learn(self.env_runner.stream("replay"))
                self._counters[metrics.NUM_ENV_STEPS_TRAINED] += team_steps
                self._counters[metrics.NUM_AGENT_STEPS_TRAINED] += agent_steps

    def _refill(self, lost: int) -> None:
        """Stand in for the last `lost` steps, with their ε: a team unlearns on greedy play alone.

        They are counted apart, so that a restore changes neither schedules nor updates.
        """
        group, done = self.env_runner_group, 0
        wanted = min(lost, _REFILL * self.config.num_steps_sampled_before_learning_starts)
        while done < wanted:
            self.env_runner.set_global_vars({"timestep": self.steps - lost + lost * done // wanted})
            for steps, experience in workers.sample(group, self.config.sample_timeout_s):
                done += steps
                for id in experience.keys() & self.learners.keys():
                    self.learners[id].replay.add(experience[id])
        self.env_runner.set_global_vars({"timestep": self.steps})
        group.foreach_env_runner(lambda worker: worker.get_metrics())  # Not today's play: dropped.
        self._counters["num_env_steps_refilled"] += done
        for learner in self.learners.values():
            learner.lost = 0

    def step(self) -> dict[str, Any]:
        result = super().step()
        self.env_runner_group.sync_weights(global_vars={"timestep": self.steps})
        return result

    def restore_env_runners(self, env_runner_group: EnvRunnerGroup) -> list[int]:
        if env_runner_group is self.env_runner_group:
            if monotonic() < self._next_probe:  # Each look for a lost worker waits for it.
                return []
            self._next_probe = monotonic() + _PROBE_SECONDS
        return super().restore_env_runners(env_runner_group)

    @property
    def steps(self) -> int:
        """Environment steps sampled in the run's lifetime."""
        return self._counters[metrics.NUM_ENV_STEPS_SAMPLED]

    def get_team(self, policy_id: str | None = None) -> Team:
        """A copy, which needs no Ray, of a policy's team. By default the first trained one's."""
        policies = self.env_runner.policy_map
        id = policy_id or next(iter(self._trained() or policies))
        policy = look_up("policy", id, policies)
        origin = Origin(
            env=name_of(self.config.env),
            env_config=self.config.env_config,
            method="+".join([policy.role["method"], *policy.architecture.custom.values()]),
            steps=self.steps,
            seed=self.config.seed,
            policy=id,
            plays=policy.role["plays"],
            dimensions=self.env_runner.env.dimensions,
        )
        return Team(deepcopy(policy.model.network).cpu(), origin)

    def team_files(self) -> dict[str, bytes]:
        """By name: the first trained policy's and, if there are several, each one's."""
        ids = [*self.env_runner.policy_map]
        files = {file_name(id): self.get_team(id).to_bytes() for id in ids if len(ids) > 1}
        return files | {FILE_NAME: self.get_team().to_bytes()}

    def _trained(self) -> list[str]:
        known = self.env_runner.policy_map
        ids = dict.fromkeys([*self.config.policies, *sorted(known)])
        return [id for id in ids if id in known and self.env_runner.trains(id)]

    def _current_learners(self) -> dict[str, Learner]:
        """One for each policy that is trained, which `add_policy` and the like can change."""
        ids = self._trained()
        self.learners = {
            id: self.learners.get(id) or Learner(self.get_policy(id), 1 / len(ids)) for id in ids
        }
        return self.learners

    def __getstate__(self) -> dict[str, Any]:
        state, with_replay = super().__getstate__(), self.config.store_buffer_in_checkpoints
        return state | {
            # Under Tune our class is one that Ray made, which would be pickled as bytecode.
            "algorithm_class": getattr(self, "__ray_actor_class__", type(self)),
            "counters": copy(self._counters),
            "lsc": {
                "policies": state["worker"]["policy_states"],
                "learners": {id: each.get_state(with_replay) for id, each in self.learners.items()},
                "episodes": [episode._asdict() for episode in self._episode_history],
                "time_total": self._time_total,
            },
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        ours, wanted = checkpoints.upgrade(state)["lsc"], state["worker"]["policy_states"]
        for id in self.env_runner.policy_map.keys() - wanted.keys():
            raise ValueError(f"The checkpoint has no policy {id!r}, only {[*wanted]}.")
        worker = state["worker"] | {"policy_states": {id: ours["policies"][id] for id in wanted}}
        state = state | {"worker": worker, "counters": copy(state["counters"])}
        super().__setstate__(checkpoints.with_own_code(state, self.config))
        self.learners = {}
        for id, learner in self._current_learners().items():
            if id in ours["learners"]:
                learner.set_state(ours["learners"][id])
        self._episode_history = [RolloutMetrics(**episode) for episode in ours["episodes"]]
        self._time_total = ours["time_total"]

    def _fill_checkpoint(self, folder: Path) -> None:
        super()._fill_checkpoint(folder)
        for name, data in self.team_files().items():
            (folder / name).write_bytes(data)

    def cleanup(self) -> None:
        # tune.run saves no checkpoint unless asked, and what was learned would be lost.
        if (storage := self._storage) and self.iteration:
            for name, data in self.team_files().items():
                path = f"{storage.trial_fs_path}/{name}"
                with storage.storage_filesystem.open_output_stream(f"{path}.part") as file:
                    file.write(data)
                storage.storage_filesystem.move(f"{path}.part", path)
        super().cleanup()

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: LSCConfig) -> tuple[str, Callable[[Any], Any]]:
        return name_of(env), find_creator(env)
