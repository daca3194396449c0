"""The sums behind the errors of a numeric prediction. They are those of binning, on other columns."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from woe_spark.scans.batch import Batch, levels
from woe_spark.scans.scan import Grouping

MAX_SEGMENTS = 200
SEGMENT = "_woe_spark_segment"


@dataclass(frozen=True)
class SegmentNames:
    """The step that adds each row's values of some columns, as one JSON list."""

    columns: Sequence[str]
    adds: ClassVar[Mapping[str, str]] = {SEGMENT: "text"}

    @property
    def grouping(self) -> Grouping:
        refusal = (
            f"evaluate.by = {list(self.columns)} makes more than {MAX_SEGMENTS} segments, the limit for a "
            "continuous target. Use fewer or coarser columns."
        )
        return Grouping(SEGMENT, MAX_SEGMENTS, refusal)

    def __call__(self, batch: Batch) -> Batch:
        codes, coded = np.zeros(batch.size, np.int64), [levels(batch[name]) for name in self.columns]
        for own, texts in coded:
            codes = pc.dictionary_encode(codes * len(texts) + own).indices.to_numpy().astype(np.int64)
        examples = np.unique(codes, return_index=True)[1]
        self.grouping.check(len(examples))
        values = zip(*(texts.take(own[examples]).to_pylist() for own, texts in coded), strict=True)
        return batch.with_columns({SEGMENT: pa.array(map(json.dumps, values), pa.string()).take(codes)})
