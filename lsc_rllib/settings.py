"""Settings as people type them: a YAML file, and KEY=VALUE with dotted keys."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    """Also reads 1e-4 as a number and None as null, which YAML 1.1 takes for text."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"[Nn]one$"), "Nn")


def _parse(text: str | bytes, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"Cannot read {where}: {error}") from None


def read_settings(path: Path) -> dict[str, Any]:
    settings = _parse(path.read_bytes(), path) or {}
    if not isinstance(settings, dict):
        raise ValueError(f"{path} must hold lines of the form `key: value`.")
    return settings


def assign(settings: dict[str, Any], assignments: Iterable[str]) -> dict[str, Any]:
    """Write each `a.b=value` into `settings`."""
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        if not text:
            raise ValueError(f"--set takes KEY=VALUE, not {assignment!r}.")
        *parents, leaf = key.strip().split(".")
        section = settings
        for parent in parents:
            section = section.setdefault(parent, {})
            if not isinstance(section, dict):
                raise ValueError(f"Cannot set {key}: {parent} has no settings inside it.")
        section[leaf] = _parse(text, assignment)
    return settings
