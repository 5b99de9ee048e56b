"""Checked settings, with errors that name the key and the nearest right name."""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from pkgutil import resolve_name
from reprlib import Repr
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

_SHORT = Repr(maxstring=80, maxother=80, maxlevel=2)


def unknown(kind: str, name: object, names: Collection[str]) -> ValueError:
    """The error for a `name` that is not among `names`."""
    message = f"Unknown {kind} {name!r}."
    if nearest := get_close_matches(str(name), names, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if len(names) <= 14:
        message += f" Choose from: {', '.join(names)}."
    return ValueError(message)


def look_up[T](kind: str, name: object, table: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in table:
        raise unknown(kind, name, table)
    return table[name]


def resolve(kind: str, code: object, names: Collection[str] = ()) -> Callable[..., Any]:
    """A function or class, given as itself or as "module:name". `names` are the other choices."""
    if isinstance(code, str) and ":" in code:
        try:
            code = resolve_name(code)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"Cannot import the {kind} {code!r}: {error}.") from error
    if not callable(code):
        raise unknown(kind, code, [*names, "MODULE:NAME"])
    return code


def name_of(code: object) -> str:
    """What `resolve` would take, for a person to read."""
    if isinstance(code, str):
        return code
    named: Any = code if hasattr(code, "__qualname__") else getattr(code, "func", type(code))
    return f"{named.__module__}:{named.__qualname__}"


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
            if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 2:
                section, inner = fault["loc"]
                within: Any = cls.model_fields[str(section)].annotation
                raise unknown(f"{section} key", inner, within.model_fields) from None
            key = ".".join(str(at) for at in fault["loc"] if at not in ("str", "callable"))
            if not key:  # A check of the whole record.
                raise ValueError(fault["msg"].removeprefix("Value error, ") + ".") from None
            given = "" if fault["type"] == "missing" else f"={_SHORT.repr(fault['input'])}"
            reason = fault["msg"].removeprefix("Value error, ")
            raise ValueError(f"Bad {kind} {key}{given}: {reason}.") from None


def without[T](settings: Mapping[str, T], *keys: str) -> dict[str, T]:
    return {key: value for key, value in settings.items() if key not in keys}
