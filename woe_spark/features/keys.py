"""The keys that link a source's rows to cases. Equal values match, whatever the width of their types."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from woe_spark.errors import DataError
from woe_spark.scans.batch import Flags, Integers, arrow_feature_type, numbers
from woe_spark.scans.feature_types import EXACT_INTEGERS, TIME_TYPES
from woe_spark.scans.samples import Hashes, hash_texts, hash_words, seeds

from .times import time_column


def decoded(column: pa.Array) -> pa.Array:
    """Returns a column in a type that is the same in every batch, and of which a slice is small."""
    if arrow_feature_type(column.type) == "text":
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(column.type):
        return decoded(column.dictionary_decode())
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column


def key_column(column: pa.Array) -> pa.Array:
    """Returns a key in the form in which it is compared."""
    if arrow_feature_type(column.type) in TIME_TYPES or pa.types.is_floating(column.type):
        return time_column(column)
    return decoded(column)


def have_keys(keys: Sequence[pa.Array]) -> Flags:
    """Returns whether each row has all of its keys. As in SQL, a missing key matches nothing."""
    return np.logical_and.reduce([key.is_valid().to_numpy(zero_copy_only=False) for key in keys])


def key_hashes(keys: Sequence[pa.Array]) -> Hashes:
    """Hashes each row of some `key_column`s. Numbers go by their doubles, which is quicker than by digits."""
    hashes = seeds(len(keys[0]))
    for key in keys:
        words = hash_texts(key) if key.type == pa.large_string() else numbers(key).view(np.uint64)
        hashes = hash_words(words, hashes)
    return hashes


def key_codes(of_rows: Sequence[pa.Array], of_cases: Sequence[pa.Array]) -> tuple[Integers, Integers]:
    """Numbers the distinct keys, and returns the number of each row and of each case."""
    codes = None
    for pair in zip(of_rows, of_cases, strict=True):
        encoded = pa.concat_arrays(_alike(pair)).dictionary_encode(null_encoding="encode")
        more = encoded.indices.to_numpy().astype(np.int64)
        if codes is not None:
            more = np.unique(codes * len(encoded.dictionary) + more, return_inverse=True)[1]
        codes = more
    assert codes is not None
    return codes[: len(of_rows[0])], codes[len(of_rows[0]) :]


def _alike(keys: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """Brings both tables' values of a key to one type, in which no two values merge."""
    types = {key.type for key in keys if key.null_count < len(key)} or {pa.int64()}
    if len(types) == 1:
        (kind,) = types
        return [key if key.type == kind else pa.nulls(len(key), kind) for key in keys]
    if all(map(pa.types.is_signed_integer, types)):
        return [key.cast(pa.int64()) for key in keys]
    if all(pa.types.is_integer(kind) or getattr(kind, "scale", None) == 0 for kind in types):
        return [key.cast(pa.large_string()) for key in keys]
    doubles = [numbers(key) for key in keys]
    if any((np.abs(values) >= EXACT_INTEGERS).any() for values in doubles):
        raise DataError(
            "A history's key has over 15 digits and is a fraction in one of the tables, so different keys "
            "could match. Store it as a whole number or as text in both."
        )
    return [pa.array(values, from_pandas=True) for values in doubles]
