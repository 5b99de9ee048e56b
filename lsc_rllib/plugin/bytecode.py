"""Code that another Python pickled. Running it, or even building it, could crash this one.

A function or class with no importable name is pickled as bytecode. On the way in, such code gets
a body that only raises, so that the rest of a checkpoint opens and the user can give it again.
"""

import dis
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import wraps
from types import CodeType
from typing import Any

from ray.cloudpickle import cloudpickle

# What a function may begin with. Up to 3.13 each had another number.
_STARTS = ("RESUME", "MAKE_CELL", "COPY_FREE_VARS", "RETURN_GENERATOR", "EXTENDED_ARG")
_MARK = "<saved by another Python>"
_met = False


def guarded(builtin_type: Callable[[str], Any]) -> Callable[[str], Any]:
    """Every route, Tune's own files included, gets its code objects from this one function."""
    return wraps(builtin_type)(lambda name: _code if name == "CodeType" else builtin_type(name))


def is_stale(value: Any) -> bool:
    """Whether it holds such code, at any depth."""
    with suppress(Exception):  # What cannot be pickled did not come from a pickle.
        return _met and _MARK.encode() in cloudpickle.dumps(value)
    return False


def refuse_stale(settings: Mapping[str, Any]) -> None:
    if names := sorted(key for key, value in settings.items() if is_stale(value)):
        raise ValueError(
            f"The checkpoint holds {', '.join(names)} as the bytecode of another Python. "
            f"Give each again, as in LSC.from_checkpoint(path, config={{{names[0]!r}: ...}})."
        )


def _code(*fields: Any) -> CodeType:
    """Called as `CodeType` is."""
    global _met
    instructions, name, free = fields[6], fields[12], fields[16]
    if dis.opname[instructions[0]] in _STARTS:
        return CodeType(*fields)
    _met = True
    cells = ", ".join(f"cell{index}" for index in range(len(free)))  # For its closure.
    message = f"{name} was saved as the bytecode of another Python. Give it again."
    source = f"def outer({cells}):\n def inner(*_, **__): raise ValueError({message!r}); [{cells}]"
    code = compile(source, _MARK, "exec")
    for _ in range(2):
        (code,) = (each for each in code.co_consts if isinstance(each, CodeType))
    return code
