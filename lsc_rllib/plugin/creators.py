"""From `env`, in any form that users give it, to a function that makes one."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

import gymnasium
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.registry import ENV_CREATOR, _global_registry

from lsc_rllib.catalog.environments import ENVIRONMENTS, make_env
from lsc_rllib.options import resolve, unknown

Creator = Callable[[Any], Any]  # From env_config to an environment.

# Public packages, by how the ids that they register begin.
_PACKAGES = {
    "mpe/": "mpe2",
    "Foraging-": "lbforaging",
    "rware-": "rware",
    "mobile-": "mobile_env",
    "vmas/": "vmas",
}


def create_env(name: str, env_config: Mapping[str, Any]) -> ParallelPettingZooEnv:
    """The registered form, agent by agent, which RLlib's own algorithms can use."""
    return ParallelPettingZooEnv(make_env(name, **env_config))


def is_registered(name: str) -> bool:
    return _global_registry.contains(ENV_CREATOR, name)


def is_known(name: str) -> bool:
    """Whether it can be made with no import but that of a public package."""
    module, _, id = name.rpartition(":")
    if (package := package_of(id)) and module in ("", package):
        return True
    return is_registered(name) or name in pettingzoo.parallel_registry or name in gymnasium.registry


def package_of(id: str) -> str | None:
    return next((name for start, name in _PACKAGES.items() if id.startswith(start)), None)


def find_creator(env: Any) -> Creator:
    """For a name in any registry, a class, or a function that may be "module:name"."""
    if isinstance(env, str) and is_registered(env):
        return _global_registry.get(ENV_CREATOR, env)
    if isinstance(env, str) and env in ENVIRONMENTS:  # ray.shutdown() empties the registry.
        return partial(create_env, env)
    if isinstance(env, str) and (env in gymnasium.registry or re.search(r"/|-v\d+$", env)):
        return _by_id(env)
    code = resolve("environment", env, ENVIRONMENTS)
    return lambda options: code(options) if _takes_config(code, options) else code(**options)


def _by_id(name: str) -> Creator:
    """In PettingZoo's registry, Gymnasium's or VMAS's, after any "module:" that registers it."""
    module, _, id = name.rpartition(":")
    if module := module or package_of(id) or "":
        try:
            import_module(module)
        except ImportError as error:
            raise ValueError(f"Cannot make {name}: {error}. Is {module} installed?") from None
    if id in gymnasium.registry:
        return partial(_from_gymnasium, gymnasium.spec(id))  # A worker may lack the registry.
    if id.startswith("vmas/"):
        return partial(_from_vmas, id.removeprefix("vmas/"))
    if "/" in id or id in pettingzoo.parallel_registry or id in pettingzoo.aec_registry:
        return partial(_from_pettingzoo, module, id)
    advice = "" if module else " If a package registers it, name that first, as in module:id."
    raise ValueError(f"{unknown('environment', id, gymnasium.registry)}{advice}")


def _from_gymnasium(spec: Any, options: Mapping[str, Any]) -> Any:
    return gymnasium.make(spec, **{"disable_env_checker": True, **options})  # It wants one reward.


def _from_vmas(scenario: str, options: Mapping[str, Any]) -> Any:
    vmas = import_module("vmas")
    if scenario not in (known := [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]):
        raise unknown("VMAS scenario", scenario, known)
    return vmas.make_env(scenario, **{"num_envs": 64, "max_steps": 100, **options})


def _from_pettingzoo(module: str, id: str, options: Mapping[str, Any]) -> Any:
    if module:  # In a worker too.
        import_module(module)
    turns = id in pettingzoo.aec_registry and id not in pettingzoo.parallel_registry
    try:
        return pettingzoo.make("aec" if turns else "parallel", id, **options)
    except (ImportError, PettingZooRegistryError) as error:
        raise ValueError(f"Cannot make {id}: {error}") from None


def _takes_config(code: Callable[..., Any], options: Mapping[str, Any]) -> bool:
    """RLlib's custom is one argument with all options, and PettingZoo's a keyword for each."""
    makers = [each.__init__ for each in code.__mro__[:-1]] if isinstance(code, type) else [code]  # type: ignore[misc]
    for maker in makers:
        takes = [*signature(maker).parameters.values()][isinstance(code, type) :]
        if named := [p for p in takes if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]:
            first = named[0]
            if first.name in options or first.kind is first.KEYWORD_ONLY:
                return False
            if re.search("conf|cfg|context|ctx", first.name):
                return True
            if any(p.name in options for p in named):
                return False
            # Or else it is a keyword of its own, and the options are misspelt.
            bare = first.default in (None, {}) and len(takes) == 1 and first.name != "render_mode"
            return first.default is first.empty or bool(bare and options)
        if not any(p.kind is p.VAR_POSITIONAL for p in takes):  # Or else it hands them on.
            break
    return False


def is_built_in(env: Any) -> bool:
    """Not so if a user has registered something else under one of our names."""
    return getattr(find_creator(env), "func", None) is create_env
