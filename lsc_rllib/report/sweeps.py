"""Variants lined up along one setting of the channel, or of a knock-out."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from lsc_rllib.envs.knock_out import KnockOut
from lsc_rllib.networks.channel import Channel
from lsc_rllib.report.ranking import Task, Variant

_SECTIONS = {"channel": Channel(), "test_channel": Channel(), "knock_out": KnockOut()}


class Sweep(NamedTuple):
    key: str
    lines: dict[str, dict[float, Variant]]  # By label, best first, and by value; inf for no limit.
    floors: list[Variant]  # Those that send nothing, and that the key cannot touch.


def sweeps(task: Task) -> list[Sweep]:
    variants = [variant for variant in task.variants if variant.done]
    keys = {key for v in variants for key in v.settings if key.partition(".")[0] in _SECTIONS}
    found = []
    for key in sorted(keys):
        groups: dict[str, dict[float, Variant]] = defaultdict(dict)
        for variant in variants:
            label = " ".join(w for w in variant.label.split(" ") if not w.startswith(f"{key}="))
            groups[label][_value(variant.settings, key)] = variant
        if lines := {label: line for label, line in groups.items() if len(line) > 1}:
            drawn = {variant for line in lines.values() for variant in line.values()}
            knock_outs = {*map(_knock_out, drawn)}
            silent = [v for v in variants if v not in drawn and not v.values("messages").any()]
            floors = [v for v in silent if _knock_out(v) in knock_outs]
            found.append(Sweep(key, lines, floors))
    return found


def _knock_out(variant: Variant) -> frozenset[tuple[str, Any]]:
    return frozenset(item for item in variant.settings.items() if item[0].startswith("knock_out."))


def _value(settings: Mapping[str, Any], key: str) -> float:
    """A test that names no channel has that of training."""
    section, _, name = key.partition(".")
    default = settings.get(key.removeprefix("test_"), getattr(_SECTIONS[section], name))
    return inf if (value := settings.get(key, default)) is None else value
