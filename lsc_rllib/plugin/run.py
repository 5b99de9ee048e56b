"""A run around the algorithm: its set-up, its length, its teams and its end."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any
from unittest.mock import patch

from pyarrow.fs import LocalFileSystem
from ray.rllib.algorithms import algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.utils import metrics
from ray.tune import PlacementGroupFactory

from lsc_rllib.catalog.defaults import hyperparameters_for
from lsc_rllib.catalog.teams import team_files
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.learning.objective import Objective
from lsc_rllib.options import look_up, name_of
from lsc_rllib.plugin import resources, stops, workers
from lsc_rllib.plugin.best import Best
from lsc_rllib.plugin.config import LSCConfig
from lsc_rllib.plugin.creators import find_creator
from lsc_rllib.plugin.envs import FUNCTIONS, OPENED, TeamEnv, look_over
from lsc_rllib.plugin.learners import Learners
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.plugin.measured import Measured
from lsc_rllib.plugin.overlap import Overlap
from lsc_rllib.plugin.policy import SCHEDULE, LSCPolicy
from lsc_rllib.plugin.policy_mapping import map_policies, newcomer
from lsc_rllib.plugin.restorable import Restorable, as_written
from lsc_rllib.team import Origin, Team

_PROBE_SECONDS, _ITERATION = 5, "min_sample_timesteps_per_iteration"


class Run(Measured, Restorable):
    config: LSCConfig
    env_runner_group: Any = None
    eval_env_runner_group: Any = None

    @classmethod
    def default_resource_request(cls, config: Mapping[str, Any]) -> PlacementGroupFactory:
        """RLlib's, and replay's memory, so that Tune starts no more trials than fit."""
        settings = cls.get_default_config().update_from_dict(config)
        remote = {"num_env_runners": settings.remote_workers}
        bundles = super().default_resource_request({**config, **remote}).bundles
        for index in range(max(settings.num_learners, 1)):
            bundles[index] = bundles[index] | {"memory": settings.replay_bytes}
        request = PlacementGroupFactory(bundles, settings.placement_strategy)
        resources.check_request(request.required_resources)
        return request

    def __init__(self, config: Any = None, *args: Any, **options: Any) -> None:
        self._stop = stops.stop_of(config)
        self._length: int | None = None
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
        config["num_env_runners"] = config.remote_workers
        context = EnvContext(config.env_config, 0, num_workers=config.num_env_runners)
        env = TeamEnv(config, self.env_creator, context)
        try:
            with OPENED.set(env):
                self._set_up(config, env)
        except BaseException:
            env.stop()
            for group in filter(None, (self.env_runner_group, self.eval_env_runner_group)):
                group.stop()
            raise

    def _set_up(self, config: LSCConfig, env: TeamEnv) -> None:
        self._task = env.scenario.task
        self._survey, self._rivalry = look_over(config, env.scenario, len(env.teams))
        if len(env.teams) > 1 and not (config.teams or config.team_fn):
            config["teams"] = "by_name"
        config.settle(self._asked, env.scenario.task, self._survey)
        if self._survey and self._survey.slow and config[_ITERATION] == LSCConfig()[_ITERATION]:
            config[_ITERATION] = self._asked[_ITERATION] = 100
        config["policies"], starts = map_policies(config, env, self._derive)
        config["initial_team"] = None  # A checkpoint has the weights, and must not need the file.
        config["model"] = config.model | next(iter(config.policies.values())).config["model"]

        ensure_ray()
        resources.check_request(config.runner_resources())
        try:
            with patch.object(algorithm, "make_callback"):  # Its `on_algorithm_init` is too early.
                super().setup(config)
        finally:  # With no worker up, RLlib fails on an empty list.
            workers.check_started(self.env_runner_group)
        group = self.env_runner_group
        workers.check_started(self.eval_env_runner_group)
        for id, team in starts.items():
            self.get_policy(id).start_from(team.network)
        self.objectives: dict[str, Objective] = {}  # Of the policies that are trained.
        self._losses: dict[str, dict[str, float]] = {}  # In each one's latest round of updates.
        self.sampling, self.best = workers.Sampling(group, config.sample_timeout_s), Best(self)
        self._learners = (
            Learners(group, as_written(type(self))) if config.num_learners > 1 else None
        )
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
            # What has been learned from stays as it is.
            begun = {"objective": self.config.objective} if self.objectives else {}
            self.config.settle(begun | self._asked, self._task, self._survey, steps)
            for worker in filter(None, (self.env_runner, self.eval_env_runner)):
                for policy in worker.policy_map.values():
                    own = self._derive(policy.role.get("own", {}), begun)
                    policy.reschedule({key: own[key] for key in SCHEDULE})

    def _derive(self, own: Mapping[str, Any], preferred: Mapping[str, Any] = {}) -> dict[str, Any]:
        """Those of a policy with its `own` settings. Any that were set beat `preferred`."""
        asked = {
            key: value
            for key, value in {**preferred, **self._asked, **own}.items()
            if key in Hyperparameters.model_fields
        }
        return hyperparameters_for(
            self.config.preset, self._task, asked, self._length, self._survey
        ).settings()

    @property
    def settings(self) -> dict[str, Any]:
        """All that it takes to repeat the run."""
        return self._asked | self.config.hyperparameters().settings()

    @contextmanager
    def may_stop(self) -> Iterator[None]:
        """For work that leaves nothing half done that is saved."""
        self.interruptible = True
        try:
            yield
        finally:
            self.interruptible = False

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
        return all(self.get_policy(id).learner.is_sound() for id in self.objectives)

    def _check_sound(self) -> None:
        if not self.is_sound():
            raise FloatingPointError("Training has diverged to NaN or infinity. Try a lower lr.")

    def check_trained(self) -> None:
        """For the end of a run."""
        for id in self.objectives:
            if (policy := self.get_policy(id)).role["plays"] and not policy.num_grad_updates:
                dqn = policy.hyper.objective == "dqn"
                key = "num_steps_sampled_before_learning_starts" if dqn else "train_batch_size"
                raise ValueError(
                    f"The run ended after {self.steps:,} steps, and policy {id!r} made no update. "
                    f"Make it longer, or lower {key}={getattr(policy.hyper, key)}."
                )

    def add_policy(
        self, policy_id: str, policy_cls: Any = None, policy: Any = None, **options: Any
    ) -> LSCPolicy:
        """RLlib's, where `config` takes a policy's own settings and the class may be left out."""
        if policy is not None:
            policy_cls, options["policy_state"] = type(policy), policy.get_state()
        given = options.get("config"), options.get("policy_state")
        options["config"], start = newcomer(
            policy_id, *given, self.env_runner, options, self._derive
        )
        added = super().add_policy(policy_id, policy_cls or LSCPolicy, **options)
        if start:
            added.start_from(start.network)
        return added

    def compute_single_action(self, observation: Any = None, *args: Any, **options: Any) -> Any:
        """RLlib's, where an observation is a whole team's."""
        _check_whole_teams([observation] if observation is not None else [])
        return super().compute_single_action(observation, *args, **options)

    def compute_actions(self, observations: Any, *args: Any, **options: Any) -> Any:
        _check_whole_teams(observations.values() if isinstance(observations, Mapping) else [None])
        return super().compute_actions(observations, *args, **options)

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
            method=policy.role["method"],
            steps=self.steps,
            seed=self.config.seed,
            policy=id,
            plays=policy.role["plays"],
            dimensions=self.env_runner.env.dimensions,
            teams=self.config["teams"],
            max_episode_steps=self.config.max_episode_steps,
            info_measures=tuple(self.config.info_measures or ()),
            copies=self.config.num_envs_per_env_runner
            if self.env_runner.env.scenario.copies
            else None,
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

    def _fill_checkpoint(self, folder: Path) -> None:
        self._check_sound()
        super()._fill_checkpoint(folder)
        for name, data in self.team_files().items():
            (folder / name).write_bytes(data)


def _check_whole_teams(observations: Iterable[Any]) -> None:
    if not all(isinstance(each, Mapping) and "alive" in each for each in observations):
        raise ValueError(
            "LSC's agents talk before they act, so none can act alone. Call "
            "algo.get_team().act(observations, positions), with a dict of all the team's agents."
        )
