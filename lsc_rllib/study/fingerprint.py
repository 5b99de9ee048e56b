"""Digests of the code that shapes a result, which are the same on any machine and at any path."""

import ast
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path

PACKAGE = "lsc_rllib"
_ROOT = Path(__file__).parents[1]
_ONLY_SHOWS = ("cli/", "report/", "export.py", "study/watching.py")
_LIBRARIES = ("gymnasium", "magent2", "numba", "numpy", "pettingzoo", "ray", "torch")
_INSTALLED = {"site-packages", "dist-packages"}


def digest(lines: Iterable[str]) -> str:
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:8]


def sources(modules: Iterable[str]) -> dict[str, str]:
    """By module, the state of these and of all that the local ones among them import."""
    found: dict[str, str] = {}
    waiting, seen = [*modules], set()
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        top, parent = name.partition(".")[0], name.rpartition(".")[0]
        waiting += [parent] if parent else []
        if file := _local_file(name):
            waiting += _imports(file, name)
        if (file or name == top) and (current := state(name)):
            found[name] = current
    return dict(sorted(found.items()))


def state(module: str) -> str | None:
    """A digest of a local module's file, or an installed one's version. None for anything else."""
    if module == PACKAGE:
        files = {
            file.relative_to(_ROOT).as_posix(): file
            for file in (*_ROOT.rglob("[!.]*.py"), *_ROOT.glob("teams/*.safetensors"))
        }
        names = sorted(name for name in files if not name.startswith(_ONLY_SHOWS))
        return digest([*(f"{n} {_contents(files[n])}" for n in names), *map(_release, _LIBRARIES)])
    if file := _local_file(module):
        return _contents(file)
    return ", ".join(map(_release, sorted(set(_distributions().get(module, ()))))) or None


def check_unchanged(expected: Mapping[str, str]) -> None:
    """A worker imports code from its own disk, and perhaps hours after the study began."""
    for module, wanted in expected.items():
        # `__main__` is sent to a worker, as is anything else that it cannot find.
        if module != "__main__" and not _was_found(module, wanted):
            raise ValueError(
                f"{module} has changed since the study began, or differs on this node. "
                "Repeat the command."
            )


@cache  # A process keeps the code that it has imported.
def _was_found(module: str, wanted: str) -> bool:
    return state(module) in (wanted, None)


_distributions = cache(packages_distributions)


def _release(distribution: str) -> str:
    return f"{distribution} {version(distribution).partition('+')[0]}"  # Without "+cpu".


def _contents(file: Path) -> str:
    data = file.read_bytes()
    return sha256(b"\n".join(data.splitlines()) if file.suffix == ".py" else data).hexdigest()


def _local_file(module: str) -> Path | None:
    """Its file, unless that is ours, Python's or an installed library's."""
    top = module.partition(".")[0]
    if top == PACKAGE or (top in sys.stdlib_module_names and _is_pythons(top)):
        return None
    spec = None if module == "__main__" else _spec(module)
    name = getattr(sys.modules.get(module), "__file__", None) or (spec and spec.origin)
    if not name or not (file := Path(name)).is_file():
        return None
    return None if _INSTALLED & {*file.parts} and top in _distributions() else file


def _is_pythons(top: str) -> bool:
    """A module of the user's may have a name from the standard library."""
    spec = _spec(top)
    return not (spec and spec.origin) or spec.origin.startswith(sys.base_prefix)


def _spec(module: str) -> ModuleSpec | None:
    """`find_spec` alone would import its parents."""
    parent, _, name = module.rpartition(".")
    with suppress(ImportError, KeyError, ValueError):
        if not parent:
            return find_spec(module)
        if (package := _spec(parent)) and package.submodule_search_locations:
            return PathFinder.find_spec(name, [*package.submodule_search_locations])
    return None


def _imports(file: Path, module: str) -> Iterator[str]:
    """All that may be a module, wherever in the file it is imported."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    with suppress(SyntaxError):  # It is compiled, or importing it will say what is wrong.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)
