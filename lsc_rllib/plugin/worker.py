"""A rollout worker that steps its worlds in lock-step, with no per-agent bookkeeping."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.evaluation.episode_v2 import EpisodeV2
from ray.rllib.evaluation.metrics import RolloutMetrics
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID, MultiAgentBatch, SampleBatch

from lsc_rllib.envs.vector import VectorEnv
from lsc_rllib.learning.acting import Actor
from lsc_rllib.learning.frames import Frames
from lsc_rllib.learning.measures import Measures
from lsc_rllib.learning.mesh import Mesh
from lsc_rllib.learning.objective import Objective
from lsc_rllib.learning.rollout import Rollout
from lsc_rllib.options import unknown
from lsc_rllib.plugin.envs import OPENED, TeamEnv
from lsc_rllib.plugin.policy_mapping import policy_of
from lsc_rllib.plugin.seeds import Purpose, Streams


class LockstepWorker(RolloutWorker):
    """Its batches have the columns of `Frames`, and count environment steps."""

    def __init__(self, *, env_creator: Callable[[Any], Any], config: Any, **kwargs: Any) -> None:
        def open_env(context: Any) -> TeamEnv:
            opened = None if config.in_evaluation else OPENED.get()
            index = context.worker_index + config._first_worker
            return opened or TeamEnv(
                config, env_creator, context.copy_with_overrides(worker_index=index)
            )

        try:
            super().__init__(env_creator=open_env, config=config, **kwargs)
            learns = config.num_learners > 1 and not config.in_evaluation
            if self.worker_index or learns or not self.num_workers:
                episodes = config.evaluation_duration if config.in_evaluation else inf
                self.env.count = int(min(config.num_envs_per_env_runner, episodes))
                if self.env.scenario.copies:  # Any that cannot open fails now.
                    self.env.scenario.make_worlds(self.env.count)
            else:  # It plays only for a worker that has failed.
                self.env.stop()
        except BaseException:
            if getattr(self, "env", None):
                self.env.stop()
            raise
        self._streams = Streams(self.config, self.worker_index)
        self.sampler: _Sampler | None = None  # Made on first use, when the run's steps are known.
        self.received: list[RolloutMetrics] = []  # Episodes that remote workers have played.
        self.mesh: Mesh | None = None  # These two are for `num_learners`.
        self.objectives: dict[str, Objective] = {}
        self._briefed = False

    def briefing(self) -> dict[str, Any]:
        """What a remote worker needs to sample as this one would, even if it has just started."""
        policies = self.policy_map
        return {
            "steps": self.global_vars["timestep"],
            "weights": self.get_weights(),
            "schedules": {id: policy.schedule for id, policy in policies.items()},
            "added": {
                id: (type(policy), policy.own_settings())
                for id, policy in policies.items()
                if id not in self.config.policies
            },
            "mapping": self.policy_mapping_fn,
            "trains": self.is_policy_to_train,
        }

    def brief(self, briefing: Mapping[str, Any]) -> None:
        for id, (policy_class, settings) in briefing["added"].items():
            if id not in self.policy_map:
                self.add_policy(id, policy_class, config=settings)
        if not self._briefed:  # Only once, since a mapping may keep a state of its own.
            self.set_policy_mapping_fn(briefing["mapping"])
            self.is_policy_to_train, self._briefed = briefing["trains"], True
        self.set_weights(briefing["weights"], {"timestep": briefing["steps"]})
        for id, schedule in briefing["schedules"].items():
            self.policy_map[id].reschedule(schedule)

    def foreach_env(self, func: Callable[..., Any]) -> list[Any]:
        """RLlib would call it on the `TeamEnv` of a worker that has no copies."""
        return [*map(func, self.env.get_sub_environments())]

    def foreach_env_with_context(self, func: Callable[..., Any]) -> list[Any]:
        return super().foreach_env_with_context(func) if self.env.get_sub_environments() else []

    def lend_worlds(self) -> None:
        """A test plays on the user's copies, so training's episodes there start anew."""
        if self.env.scenario.copies and self.sampler:
            self.received += self.sampler.get_metrics()
            self.sampler = None

    def get_metrics(self) -> list[RolloutMetrics]:
        received, self.received = self.received, []
        return received + super().get_metrics()

    def stream(self, purpose: Purpose) -> np.random.Generator:
        return self._streams.get(purpose, self.global_vars["timestep"])

    def trains(self, policy: str) -> bool:
        return self.is_policy_to_train is None or self.is_policy_to_train(policy, None)

    def sample(self, **kwargs: Any) -> SampleBatch | MultiAgentBatch:
        self.sampler = self.sampler or _Sampler(self, self.stream("worlds"), self.config.explore)
        parts = defaultdict(list)
        for _ in range(self.config.rollout_fragment_length):
            for policy, frames in self.sampler.step():
                parts[policy].append(frames)
        batches = {id: SampleBatch(Frames.join(each)._asdict()) for id, each in parts.items()}
        for each in batches.values():
            each.count = self.total_rollout_fragment_length
        batch = MultiAgentBatch(batches, self.total_rollout_fragment_length)
        if batches.keys() == {DEFAULT_POLICY_ID}:
            batch = batches[DEFAULT_POLICY_ID]
        self.call_back("on_sample_end", samples=batch)
        return batch

    def play(self, episodes: int) -> tuple[list[RolloutMetrics], int]:
        """Play exactly so many new episodes, apart from training; also count the agent steps."""
        self.lend_worlds()
        explore = self.config.in_evaluation and self.config.explore
        sampler = _Sampler(self, self.stream("evaluation"), explore, episodes)
        agent_steps = 0
        while len(sampler.finished) < episodes:
            agent_steps += sum(frames.agent_steps for _, frames in sampler.step())
        return sampler.finished, agent_steps

    def call_back(self, name: str, **arguments: Any) -> None:
        functions = getattr(self.config, f"callbacks_{name}")
        make_callback(name, self.callbacks, functions, kwargs={"worker": self, **arguments})

    def get_state(self) -> dict[str, Any]:
        state = super().get_state() | {"streams": self._streams.get_state()}
        if getattr(self.is_policy_to_train, "__module__", "").startswith("ray."):
            state["is_policy_to_train"] = self.get_policies_to_train()  # Not RLlib's bytecode.
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._streams.set_state(state.get("streams", {}))
        self.mesh = None
        self.sampler = None  # An engine's state cannot be saved, so episodes start anew.
        self.set_global_vars({"timestep": max(p.global_timestep for p in self.policy_map.values())})


class _Sampler:
    """A `Rollout` with RLlib's policy mapping, episode callbacks and metrics."""

    def __init__(
        self, worker: LockstepWorker, rng: np.random.Generator, explore: bool, episodes: float = inf
    ) -> None:
        self.finished: list[RolloutMetrics] = []
        self._worker, self._explore, self._checked = worker, explore, set[tuple[str, str]]()
        self._episodes: dict[int, tuple[EpisodeV2, int]] = {}  # With the team that is reported.
        self._heard = {
            name
            for name in (f"on_episode_{event}" for event in ("created", "start", "step", "end"))
            if getattr(type(worker.callbacks), name) is not getattr(RLlibCallback, name)
            or getattr(worker.config, f"callbacks_{name}")
        }
        count = int(min(worker.config.num_envs_per_env_runner, episodes))
        envs = VectorEnv(worker.env.scenario, count, rng)
        self._rollout = Rollout(envs, self._actor, [*envs.teams], episodes)

    def step(self) -> list[tuple[str, Frames]]:
        rollout = self._rollout
        for world in rollout.restart():
            self._start(world)
        frames = rollout.step()
        for world in [*self._episodes] if "on_episode_step" in self._heard else rollout.ended:
            episode, team = self._episodes[world]
            episode.total_env_steps = int(rollout.envs.times[world])
            episode.total_reward = float(rollout.tallies[team].returns[world])
            self._call("on_episode_step", world, episode)
            if not rollout.envs.running[world]:
                self._finish(world)
        return frames

    def get_metrics(self) -> list[RolloutMetrics]:
        finished, self.finished = self.finished, []
        return finished

    def under_way(self) -> list[Measures]:
        """The reported team's measures so far, in the episodes that have not ended."""
        return [self._rollout.measures(world, team) for world, (_, team) in self._episodes.items()]

    def _actor(self, id: str) -> Actor:
        """A frozen policy plays greedily."""
        policy, explore = self._worker.get_policy(id), self._explore and self._worker.trains(id)
        return lambda agents, state, _: policy.act(agents, state, explore)

    def _start(self, world: int) -> None:
        worker, chosen = self._worker, self._rollout.policies[:, world]
        policies, mapping = worker.policy_map, worker.policy_mapping_fn
        episode = EpisodeV2(world, policies, mapping, worker=worker)
        episode.total_env_steps, episode.id_ = 0, episode.episode_id  # The new API stack's name.
        self._call("on_episode_created", world, episode)
        for index, (team, spaces) in enumerate(worker.env.teams.items()):
            id = policy_of(team, worker.env.names[team][0], mapping, policies, episode, worker)
            if id not in policies:
                raise unknown(f"policy for team {team},", id, [*policies])
            if (id, team) not in self._checked:
                policies[id].architecture.spaces.check_same(
                    spaces, f"Policy {id!r}", f"team {team}"
                )
                self._checked.add((id, team))
            chosen[index] = id
        self._episodes[world] = episode, int(np.argmax([worker.trains(id) for id in chosen]))
        self._call("on_episode_start", world, episode)

    def _finish(self, world: int) -> None:
        (episode, reported), rollout = self._episodes.pop(world), self._rollout
        teams = {team: rollout.measures(world, i) for i, team in enumerate(rollout.envs.teams)}
        episode.custom_metrics |= [*teams.values()][reported]
        for team, measures in teams.items() if len(teams) > 1 else ():
            episode.custom_metrics |= {f"{team}/{name}": value for name, value in measures.items()}
        self._call("on_episode_end", world, episode)
        seats = zip(teams, rollout.policies[:, world], strict=True)
        self.finished.append(
            RolloutMetrics(
                episode_length=episode.total_env_steps,
                episode_reward=episode.total_reward,
                agent_rewards={(team, policy): teams[team]["return"] for team, policy in seats},
                custom_metrics=episode.custom_metrics,
                hist_data=episode.hist_data,
                media=episode.media,
            )
        )

    def _call(self, name: str, world: int, episode: EpisodeV2) -> None:
        if name not in self._heard:
            return
        worker, episode._last_infos = self._worker, self._rollout.envs.worlds.infos(world)
        worker.call_back(
            name, base_env=worker.env, policies=worker.policy_map, episode=episode, env_index=world
        )
