"""Settings as people type them: a YAML file, and KEY=VALUE with dotted keys."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from lsc_rllib.files import drafting


class _Loader(yaml.SafeLoader):
    """Also reads 1e-4 as a number and None as null, which YAML 1.1 takes for text."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would keep the last of two values for a key, unseen."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1} gives {key.value!r} again.")
            seen.add(str(key.value))
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would not read as text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"[Nn]one$"), "Nn")
_Dumper.yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def _parse(text: str | bytes, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        pasted = "\xa0".encode() in (text if isinstance(text, bytes) else text.encode())
        hint = "\nIt holds a no-break space; type a plain one." if pasted else ""
        raise ValueError(f"Cannot read {where}: {error}{hint}") from None


def read_settings(path: Path) -> dict[str, Any]:
    lines = _parse(path.read_bytes(), path) or {}
    if not isinstance(lines, dict):
        raise ValueError(f"{path} must hold lines of the form `key: value`.")
    return nested(lines)


def write_settings(path: Path, settings: Mapping[str, Any]) -> None:
    with drafting(path) as draft, draft.open("w") as file:
        plain = to_jsonable_python(settings)
        yaml.dump(plain, file, _Dumper, default_flow_style=None, sort_keys=False)


def assign(settings: dict[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """Write each `a.b=value` into `settings`."""
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not text:
            raise ValueError(f"--set takes KEY=VALUE, not {assignment!r}.")
        _put(settings, key, _parse(text, assignment))
    return settings


def merge(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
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


def _put(settings: dict[str, Any], key: str, value: Any) -> None:
    *parents, leaf = key.strip().split(".")
    for parent in parents:
        settings = settings.setdefault(parent, {})
        if not isinstance(settings, dict):
            raise ValueError(f"Cannot set {key}: {parent} has no settings inside it.")
    settings |= merge(settings, {leaf: value})
