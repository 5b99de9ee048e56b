"""The code that a run's settings lead to."""

import dis
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import pettingzoo
from pettingzoo.env_registry.exceptions import PettingZooRegistryError

from lsc_rllib.plugin.creators import find_creator, is_built_in, is_registered, package_of
from lsc_rllib.report.results import GAME, GAME_KEYS
from lsc_rllib.study.fingerprint import PACKAGE, digest, sources

_NAMED = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")  # "module:name"


class Code(NamedTuple):
    digests: dict[str, str]  # As a result has them.
    modules: dict[str, str]  # The state of each module behind those.


class Fingerprinter:
    """It remembers what it has read, so make a new one for each study."""

    def __init__(self) -> None:
        self._sources: dict[frozenset[str], dict[str, str]] = {}

    def __call__(self, settings: Mapping[str, Any]) -> Code:
        game = _Reach([_creator(settings["env"]), *(settings.get(key) for key in GAME_KEYS)])
        rest = _Reach([value for key, value in settings.items() if key not in GAME_KEYS])
        parts = {GAME: ({PACKAGE, *game.modules}, game.captured)}
        for name in sorted(rest.modules):
            if name.partition(".")[0] != PACKAGE:
                parts[name] = {name}, rest.captured if name == "__main__" else []

        code = Code({}, {})
        for name, (modules, captured) in parts.items():
            if (key := frozenset(modules)) not in self._sources:
                self._sources[key] = sources(key)
            states = self._sources[key]
            if states or captured:
                code.digests[name] = digest([*map(" ".join, states.items()), *captured])
                code.modules.update(states)
        return code


def _creator(env: Any) -> Any:
    """What a registry holds under this name."""
    if not isinstance(env, str) or is_built_in(env):
        return None
    if is_registered(env):
        return find_creator(env)
    if package := package_of(env):
        return f"{package}:id"
    if env in gymnasium.registry:
        return gymnasium.spec(env).entry_point
    with suppress(PettingZooRegistryError):  # A "module:" before an id is followed as any other.
        return pettingzoo.spec("parallel", env).entry_point if ":" not in env else None
    return None


class _Reach:
    """The modules that values come from, and what those modules' files do not tell.

    That is the values that a closure or a script's function has captured, and the bytecode of a
    notebook, which has no file.
    """

    def __init__(self, settings: list[Any]) -> None:
        self.modules: set[str] = set()
        self.captured: list[str] = []
        self._seen: dict[int, Any] = {}
        self._visit(settings, False)

    def _visit(self, value: Any, captured: bool) -> None:
        if isinstance(value, str) and (named := _NAMED.fullmatch(value)):
            self.modules.add(named[1])
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, str | bytes | int | float | None):
            self.captured += [repr(value)] if captured else []
        elif id(value) not in self._seen:
            self._seen[id(value)] = value  # Or another could take its id.
            for inner in self._within(value):
                self._visit(inner, captured or callable(value))

    def _within(self, value: Any) -> Iterator[Any]:
        match value:
            case Mapping():
                yield from value.items()
            case list() | tuple():
                yield from value
            case set() | frozenset():
                yield from sorted(value, key=repr)
            case partial():
                yield from (value.func, value.args, value.keywords)
            case MethodType():
                yield from (value.__func__, value.__self__)
            case property():
                yield value.fget
            case staticmethod() | classmethod():
                yield value.__func__
            case ModuleType():
                self.modules.add(value.__name__)
            case CodeType():
                steps = dis.get_instructions(value)
                self.modules |= {step.argval for step in steps if step.opname == "IMPORT_NAME"}
                yield from (value.co_code, value.co_names, value.co_consts)
            case type() | FunctionType():
                self.modules.add(value.__module__ or "__main__")
                if value.__module__ == "__main__" or "<" in value.__qualname__:
                    yield from _held_by(value)
            case _:
                yield type(value)
                if type(value).__module__ not in ("logging", "threading"):
                    yield getattr(value, "__dict__", None)


def _held_by(code: type | FunctionType) -> Iterator[Any]:
    """Of a class or function that cannot be imported, and so is sent to the workers as it is."""
    if isinstance(code, type):
        yield code.__bases__
        yield {k: v for k, v in vars(code).items() if callable(v) or not k.startswith("_")}
        return
    if not hasattr(sys.modules.get(code.__module__), "__file__"):
        yield code.__code__
    yield code.__defaults__, code.__kwdefaults__
    for cell in code.__closure__ or ():
        with suppress(ValueError):  # It is empty.
            yield cell.cell_contents
    yield [code.__globals__[name] for name in _names(code.__code__) if name in code.__globals__]


def _names(code: CodeType) -> Iterator[str]:
    yield from (name for name in code.co_names if not name.startswith("__"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
