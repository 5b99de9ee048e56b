"""Users' own methods, known to every process of a Ray cluster."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from ray.tune.registry import RLLIB_MODEL, _global_registry

from lsc_rllib.catalog.methods import METHODS, Row, make_row
from lsc_rllib.options import look_up

BUILT_IN = frozenset(METHODS)


def register_method(
    name: str,
    topology: str | Callable[..., Any],
    *,
    hops: int = 1,
    aggregator: str | Callable[..., Any] = "sum",
    weights: str = "learned",
    summary: str = "",
) -> None:
    """Make `name` a `method`. docs/methods.md describes the parts."""
    if name in BUILT_IN or ":" in name:
        raise ValueError(f"A new method cannot be named {name!r}: it is taken, or has a colon.")
    METHODS[name] = make_row(
        summary, topology=topology, hops=hops, aggregator=aggregator, weights=weights
    )
    share_methods()


def share_methods() -> None:
    for name in METHODS.keys() - BUILT_IN:
        _global_registry.register(RLLIB_MODEL, f"lsc/{name}", METHODS[name])


def find_method(given: Any) -> Row:
    """By its name, after any "module:" that registers it."""
    module, _, name = str(given).rpartition(":")
    try:
        if module:
            import_module(module)
    except ImportError as error:
        raise ValueError(f"Cannot import the method {given!r}: {error}.") from error
    if name not in METHODS and _global_registry.contains(RLLIB_MODEL, f"lsc/{name}"):
        return _global_registry.get(RLLIB_MODEL, f"lsc/{name}")
    return look_up("method", name, METHODS)
