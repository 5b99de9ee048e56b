"""LSC as an RLlib algorithm: the paper's Algorithm 1."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any
from unittest.mock import patch

from pyarrow.fs import LocalFileSystem
from ray.rllib.algorithms import algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.rllib.utils import metrics
from ray.tune import PlacementGroupFactory

from lsc_rllib.catalog.teams import team_files
from lsc_rllib.envs.sides import watch_for_rivals
from lsc_rllib.learning.frames import Frames
from lsc_rllib.options import look_up, name_of
from lsc_rllib.plugin import checkpoints, resources, stops, workers
from lsc_rllib.plugin.best import Best
from lsc_rllib.plugin.casting import cast, newcomer
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.envs import FUNCTIONS, TeamEnv, find_creator
from lsc_rllib.plugin.learner import Learner
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.plugin.measured import Measured
from lsc_rllib.plugin.overlap import Overlap
from lsc_rllib.plugin.policy import SCHEDULE, LSCPolicy
from lsc_rllib.plugin.restorable import Restorable
from lsc_rllib.team import Origin, Team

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

    def __init__(self, config: Any = None, *args: Any, **options: Any) -> None:
        self._stop = stops.stop_of(config)
        super().__init__(config, *args, **options)
        arguments = {"algorithm": self, "metrics_logger": self.metrics}
        functions = self.config.callbacks_on_algorithm_init
        make_callback("on_algorithm_init", self.callbacks, functions, kwargs=arguments)

    def setup(self, config: LSCConfig) -> None:
        config, self._asked = self.config, self.config._asked
        config["_asked"] = {}
        if config.seed is None:  # Drawn here and written down, so that any run can repeat.
            config["seed"] = self._asked["seed"] = secrets.randbelow(2**31)
        resources.check_learner(config.replay_bytes, 0 if config._fake_gpus else config.num_gpus)
        env = TeamEnv(config, self.env_creator, config.env_config)
        declared = config.teams or config.team_fn or env.scenario.task
        self._rivalry = None if declared or len(env.teams) > 1 else watch_for_rivals(env.scenario)
        if len(env.teams) > 1 and not (config.teams or config.team_fn):
            config["teams"] = "by_name"
        config.settle(self._asked, env.scenario.task)
        config["policies"], starts = cast(config, env)
        config["initial_team"] = None  # A checkpoint has the weights, and must not need the file.
        config["model"] = config.model | next(iter(config.policies.values())).config["model"]

        ensure_ray()
        resources.check_request(config.runner_resources())
        try:
            with patch.object(algorithm, "make_callback"):  # Its `on_algorithm_init` is too early.
                super().setup(config)
        finally:  # With no worker up, RLlib fails on an empty list.
            workers.check_started(getattr(self, "env_runner_group", None))
        group = self.env_runner_group
        workers.check_started(self.eval_env_runner_group)
        for id, team in starts.items():
            self.get_policy(id).start_from(team.network)
        self.learners: dict[str, Learner] = {}
        self.sampling, self.best = workers.Sampling(group, config.sample_timeout_s), Best(self)
        self.interruptible = self._failed = False
        self._overlap = Overlap(
            config, [self.get_policy(id).architecture for id in config.policies]
        )
        self._next_probe = 0.0
        self.plan(stops.length(self._stop, {}))
        group.sync_weights()

    def plan(self, steps: int | None) -> None:
        """Fit the schedules that the user did not set to a run of this length, if it is known."""
        self._length = steps
        if steps:
            self.config.settle(self._asked, self.env_runner.env.scenario.task, steps)
            for worker in filter(None, (self.env_runner, self.eval_env_runner)):
                for policy in worker.policy_map.values():
                    own = policy.role.get("own", ())
                    policy.reschedule({key: self.config[key] for key in SCHEDULE if key not in own})

    @property
    def settings(self) -> dict[str, Any]:
        """All that it takes to repeat the run."""
        return self._asked | self.config.recipe().settings()

    def training_step(self) -> dict[str, Any]:
        """Sample, and meanwhile make the updates that the last round's samples paid for."""
        learners, counters = self._current_learners(), self._counters

        if lost := max((learner.lost for learner in learners.values()), default=0):
            self._refill(min(lost, self.steps))

        policies = [learner.policy for learner in learners.values()]
        with self._overlap.learning(self._learn, policies), self._timers[metrics.SAMPLE_TIMER]:
            batches = self._sample()

        for steps, experience in batches:
            counters[metrics.NUM_ENV_STEPS_SAMPLED] += steps
            for id, frames in experience.items():
                counters[metrics.NUM_AGENT_STEPS_SAMPLED] += frames.agent_steps
                if self._rivalry and not self._rivalry.cleared:
                    self._rivalry.see(frames.rewards, frames.sizes)
                if id in learners:
                    learners[id].take(frames, steps)

        self.env_runner.set_global_vars({"timestep": self.steps})
        return {id: {"learner_stats": learner.stats} for id, learner in learners.items()}

    def _sample(self) -> list[tuple[int, dict[str, Frames]]]:
        with self.may_stop():
            return self.sampling.round()

    @contextmanager
    def may_stop(self) -> Iterator[None]:
        """For work that leaves nothing half done that is saved."""
        self.interruptible = True
        try:
            yield
        finally:
            self.interruptible = False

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
        done = 0
        wanted = min(lost, _REFILL * self.config.num_steps_sampled_before_learning_starts)
        while done < wanted:
            self.env_runner.set_global_vars({"timestep": self.steps - lost + lost * done // wanted})
            for steps, experience in self._sample():
                done += steps
                for id in experience.keys() & self.learners.keys():
                    self.learners[id].replay.add(experience[id])
        self.env_runner.set_global_vars({"timestep": self.steps})
        self.env_runner.get_metrics()  # Not today's play: dropped.
        self._counters["num_env_steps_refilled"] += done
        for learner in self.learners.values():
            learner.lost = 0

    def step(self) -> dict[str, Any]:
        result = super().step()
        self._check_sound()
        self.env_runner_group.sync_weights(global_vars={"timestep": self.steps})
        self.best.note(result)
        return result

    def train(self) -> dict[str, Any]:
        self._failed = True
        result = super().train()
        if self._stop:
            stops.check_reachable(self._stop, result)
            self.plan(stops.length(self._stop, result))
            if self._length and self.steps >= self._length:
                self.check_trained()
        self._failed = False
        return result

    def is_sound(self) -> bool:
        return all(learner.policy.is_sound() for learner in self.learners.values())

    def _check_sound(self) -> None:
        if not self.is_sound():
            raise FloatingPointError("Training has diverged to NaN or infinity. Try a lower lr.")

    def check_trained(self) -> None:
        """For the end of a run."""
        for id, learner in self.learners.items():
            if learner.policy.role["plays"] and not learner.policy.num_grad_updates:
                wait = learner.policy.recipe.num_steps_sampled_before_learning_starts
                raise ValueError(
                    f"The run ended after {self.steps:,} steps, and policy {id!r} made no update. "
                    f"Make it longer, or lower num_steps_sampled_before_learning_starts={wait}."
                )

    def add_policy(
        self, policy_id: str, policy_cls: Any = None, policy: Any = None, **options: Any
    ) -> LSCPolicy:
        """RLlib's, where `config` takes a policy's own settings and the class may be left out."""
        if policy is not None:
            policy_cls, options["policy_state"] = type(policy), policy.get_state()
        given = options.get("config"), options.get("policy_state")
        options["config"], start = newcomer(policy_id, *given, self.env_runner, options)
        added = super().add_policy(policy_id, policy_cls or LSCPolicy, **options)
        if start:
            added.start_from(start.network)
        return added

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
            env_config=deepcopy(self.config.env_config),
            method="+".join([policy.role["method"], *policy.architecture.custom.values()]),
            steps=self.steps,
            seed=self.config.seed,
            policy=id,
            plays=policy.role["plays"],
            dimensions=self.env_runner.env.dimensions,
            teams=self.config["teams"],
            max_episode_steps=self.config.max_episode_steps,
            **{key: name_of(self.config[key]) for key in FUNCTIONS if self.config[key]},
        )
        return Team(deepcopy(policy.model.network).cpu(), origin)

    def get_teams(self) -> dict[str, Team]:
        """By policy, the trained ones first."""
        return {id: self.get_team(id) for id in (*self._trained(), *self.env_runner.policy_map)}

    def team_files(self) -> dict[str, bytes]:
        return team_files(self.get_teams())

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
        self._check_sound()
        super()._fill_checkpoint(folder)
        for name, data in self.team_files().items():
            (folder / name).write_bytes(data)

    def cleanup(self) -> None:
        try:
            if self._storage and self.iteration:
                self._leave_teams(self._storage)
        finally:
            super().cleanup()

    def _leave_teams(self, storage: Any) -> None:
        """tune.run saves no checkpoint unless asked, and what was learned would be lost."""
        filesystem, trial = storage.storage_filesystem, storage.trial_fs_path
        saved = storage.current_checkpoint_index >= 0
        if self.is_sound() and not (self._failed and saved):
            for name, data in self.team_files().items():
                with filesystem.open_output_stream(f"{trial}/{name}.part") as file:
                    file.write(data)
                filesystem.move(f"{trial}/{name}.part", f"{trial}/{name}")
        if isinstance(filesystem, LocalFileSystem):
            with suppress(*[Exception] * self._failed):  # The environment may be broken.
                self.best.keep(Path(trial))

    def _setup_logdir(self) -> None:
        """Outside Tune nothing is logged, so leave no empty folder in ~/ray_results."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._scratch = TemporaryDirectory(prefix="lsc-")
            self._logdir = self._scratch.name

    @staticmethod
    def _get_env_id_and_creator(env: Any, config: LSCConfig) -> tuple[str, Callable[[Any], Any]]:
        return name_of(env), find_creator(env)
