"""The table of a feature's stored levels, in Arrow."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.binning.counting.rows import TALLY
from woe_spark.binning.counting.stored_levels import LEVEL_TALLIES, LevelRequest, LevelSummary
from woe_spark.binning.woe import information, weight_of_evidence
from woe_spark.scans.hashing import hash_texts, hash_words


def summarise_levels(partials: pa.Table, request: LevelRequest) -> LevelSummary:
    special = pa.array(request.special, pa.string())
    listed = partials.filter(pc.field("level").is_valid() & ~pc.field("level").isin(special))
    sums = listed.group_by("level", use_threads=False).aggregate([(name, "sum") for name in TALLY])
    every = pa.table([sums["level"], *(sums[f"{name}_sum"] for name in TALLY)], schema=LEVEL_TALLIES)
    tallies = np.column_stack([every[name].to_numpy() for name in TALLY])
    rare = tallies[:, 0] < request.min_rows

    rows, non_events, events = tallies[~rare].T
    woe = weight_of_evidence(non_events, events, request.totals, request.shrinkage)
    iv = information(non_events, events, woe, request.totals)
    woe = (-woe if request.flip_sign else woe) + 0.0
    kept = every.filter(~rare).append_column("woe", [woe]).append_column("iv", [iv])

    # As Spark's xxhash64(level, rows, float(events), float(woe)).
    hashes = hash_words(rows.copy().view(np.uint64), hash_texts(kept["level"].combine_chunks()))
    for values in (events, woe):
        hashes = hash_words(values.astype(np.float32).view(np.uint32), hashes)
    digest = int(np.bitwise_xor.reduce(hashes))
    return LevelSummary(
        kept, len(kept), tallies[~rare].sum(axis=0), tallies[rare].sum(axis=0), math.fsum(iv), digest
    )
