"""Which policy plays which team, and the network that each policy gets for that."""

import os
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter, signature
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from warnings import warn

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module import validate_module_id
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID

from lsc_rllib.catalog.teams import SHIPPED, load_team
from lsc_rllib.learning.hyperparameters import Hyperparameters
from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.networks.outline import check_size
from lsc_rllib.options import name_of, unknown, without
from lsc_rllib.plugin.envs import TeamEnv
from lsc_rllib.plugin.methods import find_method
from lsc_rllib.plugin.policy import LSCPolicy
from lsc_rllib.team import Team

_PER_POLICY = ("method", "initial_team", "model", *Hyperparameters.model_fields)
_ROW_BYTES = 64  # What replay keeps of an agent beside its view, roughly.
_MOST_VALUES = 2**29
_SURVEYED = (
    "offset_wavelength",
    "dueling",
    "trail",
    "last_action",
    "normalize_observations",
    "normalize_rewards",
)
Derive = Callable[..., dict[str, Any]]  # From a policy's own settings to all its hyperparameters.
_NO_POSITIONS = (
    "The environment gives no positions. So a team's n agents stand in a row, in the order of "
    "their names, and each is in range of the √n on either side."
)
_TRIALS = 8  # Episodes made up to see what a mapping does.


def policy_of(
    team: str,
    agent: Hashable,
    mapping: Callable[..., str],
    policies: Collection[str],
    episode: Any,
    worker: Any,
) -> str:
    """By default the policy named after the team, or else the only or the default one."""
    if mapping is not AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN:
        takes = signature(mapping).parameters.values()
        wants_worker = any(p.name == "worker" or p.kind is Parameter.VAR_KEYWORD for p in takes)
        return mapping(agent, episode, **({"worker": worker} if wants_worker else {}))
    if team not in policies and len(policies) == 1:
        return next(iter(policies))
    return team if team in policies or DEFAULT_POLICY_ID not in policies else DEFAULT_POLICY_ID


def map_policies(
    config: Any, env: TeamEnv, derive: Derive
) -> tuple[dict[str, PolicySpec], dict[str, Team]]:
    """Specs from which any worker can build the policies, and the teams that some start from."""
    specs, mapping = policy_specs(config.policies), config.policy_mapping_fn
    unset = not config.is_multi_agent and mapping is AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN
    if unset and len(env.teams) > 1 and not env.scenario.symmetric:
        specs = policy_specs(dict.fromkeys(env.teams, specs[DEFAULT_POLICY_ID]))
    players = {team: _players(team, env.names[team], mapping, specs) for team in env.teams}

    starts, trained = {}, [id for id in specs if _is_trained(id, config.policies_to_train)]
    for id, spec in specs.items():
        plays = [team for team in env.teams if id in players[team]]
        if start := complete(
            id, spec, config, env, plays, (id in trained) / (len(trained) or 1), derive
        ):
            starts[id] = start
    return specs, starts


def complete(
    id: str,
    spec: PolicySpec,
    config: Any,
    env: TeamEnv,
    plays: list[str],
    share: float,
    derive: Derive,
) -> Team | None:
    """Add its role to `spec`, and give any team to start from. `share` of replay is 0 if frozen."""
    asked, start, preferred = without(spec.config, "model", "initial_team"), None, {}
    own = config.copy(copy_frozen=False).update_from_dict(spec.config | derive(asked))
    if source := own.initial_team:
        if source not in SHIPPED:  # A Tune trial runs in a folder of its own.
            source = Path(os.getenv("TUNE_ORIG_WORKING_DIR", ""), Path(source).expanduser())
        start = load_team(source, **own.parts())
        theirs = start.network.architecture  # What a survey would choose must fit it.
        preferred = {key: getattr(theirs, key) for key in _SURVEYED} | {
            "lossless": theirs.topology == "sums"
        }
    own.update_from_dict(settings := derive(asked, preferred))
    role = _role(id, own, env, plays, start, share) | {"own": asked}
    apart = {key: value for key, value in settings.items() if key in asked or value != config[key]}
    spec.config |= apart | {"model": {"custom_model_config": role}, "initial_team": None}
    return start


def newcomer(
    id: str,
    settings: Any,
    state: Mapping[str, Any] | None,
    worker: Any,
    options: Mapping[str, Any],
    derive: Derive,
) -> tuple[dict[str, Any], Team | None]:
    """The settings of a policy that joins a run, with `add_policy`'s further `options`."""
    config, env = worker.config, worker.env
    if settings is None and state:  # It is to be like the policy that the state is of.
        saved = state["policy_spec"]["config"]
        own = {key: saved[key] for key in Hyperparameters.model_fields if key in saved}
        return own | {"model": {"custom_model_config": saved["model"]["custom_model_config"]}}, None
    whole = dict((settings or {}).items())
    if "env" in whole:  # Another policy's whole config.
        whole = {key: whole[key] for key in _PER_POLICY if key in whole and key != "model"}
    (spec,) = policy_specs({id: whole}).values()
    mapping = options.get("policy_mapping_fn") or worker.policy_mapping_fn
    known = [*worker.policy_map, id]
    plays = [team for team in env.teams if id in _players(team, env.names[team], mapping, known)]
    trains = options.get("policies_to_train") or worker.is_policy_to_train
    fresh = config.copy(copy_frozen=False)
    fresh.model["custom_model_config"] = {}
    start = complete(id, spec, fresh, env, plays, float(_is_trained(id, trains)), derive)
    return spec.config, start


def policy_specs(policies: Any) -> dict[str, PolicySpec]:
    """New specs from any of RLlib's forms, or from plain dicts of settings."""
    if not isinstance(policies, Mapping | set | list | tuple) or not policies:
        raise ValueError(f"policies must be a list of names, or a dict by name, not {policies!r}.")
    specs = {}
    for id in sorted(policies) if isinstance(policies, set) else policies:
        validate_module_id(id, error=True)  # It names files.
        given = policies[id] if isinstance(policies, Mapping) else None
        if isinstance(given, Mapping | None):
            given = PolicySpec(config=given)
        spec = given if isinstance(given, PolicySpec) else PolicySpec(*given)
        if spec.policy_class and not issubclass(spec.policy_class, LSCPolicy):
            raise ValueError(f"Policy {id!r} must be an LSCPolicy, not {spec.policy_class}.")
        settings = dict((spec.config or {}).items())
        for key in settings.keys() - _PER_POLICY:
            raise unknown(f"setting for policy {id!r},", key, _PER_POLICY)
        specs[id] = PolicySpec(spec.policy_class, config=settings)
    return specs


def _players(
    team: str, agents: Sequence[Hashable], mapping: Callable[..., str], policies: Collection[str]
) -> set[str]:
    """The policies that the team is seen to get."""
    seen = set()
    with suppress(AttributeError, LookupError):  # The mapping needs a real episode or worker.
        for number in range(_TRIALS):
            episode = SimpleNamespace(episode_id=number, id_=number, user_data={})
            seen.add(tuple(policy_of(team, a, mapping, policies, episode, None) for a in agents))
    players = {policy for picks in seen for policy in picks}
    for policy in players.difference(policies):
        raise ValueError(f"Team {team} is mapped to {policy!r}, which is not in {[*policies]}.")
    if len(seen) == 1 < len(players):
        raise ValueError(
            f"policy_mapping_fn splits team {team} between {sorted(players)}, but a team has one "
            "policy. Set teams to make several teams of it."
        )
    return players


def _role(
    id: str, config: Any, env: TeamEnv, plays: list[str], start: Team | None, share: float
) -> dict:
    """The policy's `custom_model_config`."""
    hyper, saved = config.hyperparameters(), config.model["custom_model_config"]
    teams = plays or env.teams
    spaces = {env.teams[team] for team in teams}
    for team in plays if hyper.objective != "ppo" and not (start and not share) else ():
        if env.teams[team].continuous:
            raise ValueError(
                f"Agent {env.names[team][0]!r} has Box actions, which objective="
                f"{hyper.objective!r} cannot choose. Set objective='ppo'."
            )
    role = {
        "method": "+".join([config.method, *map(name_of, hyper.parts().values())]),
        "imported": False,
    }
    if saved.get("imported"):  # From a checkpoint, which must not need the team's file.
        role, architecture = saved, Architecture.parse(saved["architecture"])
    elif start and not share:
        role = {"method": start.origin.method, "imported": True}
        architecture = start.network.architecture
    elif len(spaces) == 1:
        _, method, own = find_method(config.method)
        mixes = hyper.mixer == "qmix" or (hyper.mixer and hyper.objective == "ppo")
        architecture = hyper.architecture(method, spaces.pop(), own, env.state_size if mixes else 0)
        if start:
            architecture.check_same_network(start.network.architecture.model_dump())
    else:
        raise ValueError(
            f"Policy {id!r} {'plays' if plays else 'might play any of'} {', '.join(teams)}, which "
            "have different spaces. Give each its own policy."
        )

    size = max(len(env.names[team]) for team in teams)
    for team in plays:
        architecture.spaces.check_same(env.teams[team], f"Policy {id!r}", f"team {team}")
    architecture.check_world(env.dimensions, size)
    if architecture.elects and not env.dimensions:
        warn(_NO_POSITIONS, stacklevel=1)
    if not role["imported"]:
        check_size(architecture)
    _check_load(config, architecture, size)
    # A step can be learned from only while its world's next one is there too.
    steps = max(hyper.train_batch_size, 3 * config.num_envs_per_env_runner)
    needed = steps * size * (architecture.spaces.view_bytes + _ROW_BYTES)
    if share and hyper.objective == "dqn" and hyper.replay_bytes * share < needed:
        raise ValueError(
            f"replay_bytes={hyper.replay_bytes} cannot hold one batch, or three steps of each "
            f"world. It takes {round(needed / share)}."
        )
    return role | {
        "architecture": architecture.model_dump(),
        "parts": start.network.parts if start and not share else config.parts(),
        "plays": plays,
        "team_size": size,
        "dimensions": env.dimensions,
        "names": [*env.names[next(iter(teams))]] if architecture.spaces.roles else [],
    }


def _check_load(config: Any, arch: Architecture, size: int) -> None:
    """Refuse a pass or a fragment that would exhaust memory."""
    worlds = config.num_envs_per_env_runner
    widest = max(
        arch.spaces.width,
        arch.spaces.actions,
        arch.embedding_size,
        arch.message_size,
        *arch.hiddens,
    )
    if (values := max(worlds, config.train_batch_size) * size * widest) > _MOST_VALUES:
        raise ValueError(
            f"A layer would hold {values:,} values for {size:,} agents, and the limit is "
            f"{_MOST_VALUES:,}. Lower train_batch_size and num_envs_per_env_runner."
        )
    fragment = (
        worlds * config.rollout_fragment_length * size * (arch.spaces.view_bytes + _ROW_BYTES)
    )
    if fragment > max(config.replay_bytes, 4 * _MOST_VALUES):
        raise ValueError(
            f"A round of sampling would take {fragment:,} bytes, which is more than replay_bytes. "
            "Lower rollout_fragment_length or num_envs_per_env_runner."
        )


def _is_trained(id: str, policies_to_train: Any) -> bool:
    if callable(policies_to_train):
        return policies_to_train(id, None)
    return policies_to_train is None or id in policies_to_train
