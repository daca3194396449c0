"""Adds states part by part, and sums rows by a key."""

from collections import Counter
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt

from .arrays import Floats

State = TypeVar("State")


def added(first: State, second: State) -> State:
    """Adds two states of the same shape, and changes neither.

    Numbers, arrays and objects that define `+` are added with it. Tuples, lists and dataclasses are added
    part by part, and dicts key by key, a key that only one has being kept. Sets are united.
    """
    return _added(first, second)


def _added(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and not isinstance(first, Counter):
        shared = {key: _added(first[key], second[key]) for key in first.keys() & second.keys()}
        return first | second | shared
    if isinstance(first, set | frozenset):
        return first | second
    addition = getattr(type(first), "__add__", None)
    # The `+` of a tuple or a list would join the two.
    if addition in (tuple.__add__, list.__add__):
        parts = [_added(*pair) for pair in zip(first, second, strict=True)]
        return first._make(parts) if hasattr(first, "_make") else type(first)(parts)
    if addition is None and is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first)]
        return replace(first, **{name: _added(getattr(first, name), getattr(second, name)) for name in names})
    return first + second


def sum_by_key(keys: npt.NDArray[Any], values: Floats) -> tuple[npt.NDArray[Any], Floats]:
    """Returns the distinct keys in rising order, and for each the sum of its rows of `values`."""
    distinct, codes = np.unique(keys, return_inverse=True)
    return distinct, sum_by_code(codes, values, len(distinct))


def sum_by_code(codes: npt.NDArray[Any], values: Floats, size: int) -> Floats:
    """Sums the rows of `values` by their code, from 0 up to `size`. The result has a row for each code."""
    if values.ndim == 1:
        return np.bincount(codes, values, size).astype(np.float64, copy=False)
    sums = np.empty((size, values.shape[1]))
    for position, column in enumerate(values.T):
        sums[:, position] = np.bincount(codes, column, size)
    return sums
