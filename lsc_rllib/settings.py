"""Settings as people type them: a YAML 1.2 file, and KEY=VALUE with dotted keys."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, VersionedResolver, YAMLError

from lsc_rllib.files import drafting
from lsc_rllib.options import name_of, resolve
from lsc_rllib.plain import MOST_DEPTH, decode, encode

_MOST_BYTES, _MOST_VALUES = 10**6, 200_000


class _Resolver(VersionedResolver):
    """Also reads Python's None as null."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        return super().resolve(kind, "null" if value in ("None", "none") else value, implicit)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Resolver = _Resolver
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _parse(text: str | bytes, where: object) -> Any:
    yaml = _yaml()
    try:
        if len(text) > _MOST_BYTES:
            raise YAMLError(f"it is longer than {_MOST_BYTES:,} bytes.")
        if not (root := yaml.compose(text)):
            return None
        _check(root, iter(range(_MOST_VALUES)))
        return decode(yaml.constructor.construct_document(root))
    except RecursionError:
        raise ValueError(f"Cannot read {where}: it is nested over {MOST_DEPTH} deep.") from None
    except (YAMLError, ValueError) as error:
        pasted = "\xa0".encode() in (text if isinstance(text, bytes) else text.encode())
        hint = "\nIt holds a no-break space; type a plain one." if pasted else ""
        raise ValueError(f"Cannot read {where}: {error}{hint}") from None


def _check(node: Node, budget: Iterator[int], depth: int = 0) -> None:
    """Before anything is built, since a few aliases can stand for billions of values."""
    if depth > MOST_DEPTH:
        raise RecursionError
    if next(budget, None) is None:
        raise YAMLError(f"with its aliases written out, it has over {_MOST_VALUES:,} values.")
    children = [] if isinstance(node, ScalarNode) else node.value
    if isinstance(node, MappingNode):
        seen = set()
        for key in (key for key, _ in children if isinstance(key, ScalarNode)):
            if (key.tag, key.value) in seen:
                raise YAMLError(f"line {key.start_mark.line + 1} gives {key.value!r} again.")
            seen.add((key.tag, key.value))
        children = [each for pair in children for each in pair]
    for child in children:
        _check(child, budget, depth + 1)


def read_settings(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        lines = _parse(file.read(_MOST_BYTES + 1), path) or {}
    if not isinstance(lines, dict):
        raise ValueError(f"{path} must hold lines of the form `key: value`.")
    given = Counter(key for line in lines.items() for key in dict(dotted(dict([line]))))
    for key in (key for key, count in given.items() if count > 1):
        raise ValueError(f"{path} gives {key} twice.")
    return nested(lines)


def write_settings(path: Path, settings: Mapping[str, Any]) -> None:
    with drafting(path) as draft:
        _yaml().dump(_written(settings), draft)


def _written(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return to_jsonable_python(value, fallback=_by_name)
    return {key: (encode if key == "env_config" else _written)(each) for key, each in value.items()}


def _by_name(code: Any) -> Any:
    """Its name if that leads another process to it. Otherwise it will be asked for."""
    with suppress(ValueError):
        if resolve("setting", name := name_of(code)) is code and not name.startswith("__main__:"):
            return name
    return {"$missing": name_of(code)}


def assign(settings: dict[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """Write each `a.b=value` into `settings`."""
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not text:
            raise ValueError(f"--set takes KEY=VALUE, not {assignment!r}.")
        _put(settings, key, _parse(text, assignment[:100]))
    return settings


def merge(settings: Mapping[Any, Any], changes: Mapping[Any, Any]) -> dict[Any, Any]:
    """`changes` laid over `settings`, at every depth."""
    merged = dict(settings)
    for key, value in changes.items():
        deeper = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if deeper else value
    return merged


def nested(lines: Mapping[Any, Any]) -> dict[str, Any]:
    """From dotted keys to dicts within dicts."""
    settings: dict[str, Any] = {}
    for key, value in lines.items():
        _put(settings, str(key), value)
    return settings


def dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _put(settings: dict[Any, Any], key: str, value: Any) -> None:
    if len(parts := key.strip().split(".")) > MOST_DEPTH:
        raise ValueError(f"The key {key[:40]}... is nested over {MOST_DEPTH} deep.")
    # As in YAML, where `1:` is a number.
    *parents, leaf = (int(part) if re.fullmatch(r"-?\d+", part) else part for part in parts)
    for parent in parents:
        settings = settings.setdefault(parent, {})
        if not isinstance(settings, dict):
            raise ValueError(f"Cannot set {key}: {parent} has no settings inside it.")
    settings |= merge(settings, {leaf: value})
