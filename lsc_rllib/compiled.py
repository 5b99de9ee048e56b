"""Loops that NumPy and torch have no fast form of. Numba brings its own compiler."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from numba import njit


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """It checks no index, lets other threads run, and may reorder a sum but keeps NaN."""
    jit = partial(njit, function, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
    try:
        return cast(Function, jit(cache=True))
    except RuntimeError:  # No folder can be written, so each process compiles for itself.
        return cast(Function, jit())
