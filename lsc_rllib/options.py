"""Checked settings, with errors that name the key and the nearest right name."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

T = TypeVar("T")


def unknown(kind: str, name: object, names: Collection[str]) -> ValueError:
    """The error for a `name` that is not among `names`."""
    message = f"Unknown {kind} {name!r}."
    if nearest := get_close_matches(str(name), names, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if len(names) <= 12:
        message += f" Choose from: {', '.join(names)}."
    return ValueError(message)


def look_up(kind: str, name: object, table: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in table:
        raise unknown(kind, name, table)
    return table[name]


class Options(BaseModel):
    """An immutable record whose fields declare each setting's type and range."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], kind: str = "option") -> Self:
        for key in values:
            if key not in cls.model_fields:
                raise unknown(kind, key, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            given = "" if fault["type"] == "missing" else f"={fault['input']!r}"
            reason = fault["msg"].removeprefix("Value error, ")
            raise ValueError(f"Bad {kind} {key}{given}: {reason}.") from None
