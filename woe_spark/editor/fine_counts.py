"""Counts by feature. Decoding a thousand features takes seconds, and the editor shows one at a time."""

from collections import defaultdict
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from woe_spark.binning.counts import Counts, FeatureCounts
from woe_spark.locations import for_people
from woe_spark.storage.counts_file import blank_counts, counts_from_bytes, filled
from woe_spark.storage.files import read_bytes, refusing_damage


class FineCounts:
    """Counts that are in memory already."""

    def __init__(self, counts: Counts):
        self._counts = counts
        self.rows = counts.rows
        self.totals = counts.totals
        self.settings = counts.settings
        self._features = {feature.name: feature for feature in counts.features}
        self.names = self._features.keys()

    def feature(self, name: str) -> FeatureCounts:
        return self._features[name]

    @property
    def whole(self) -> Counts:
        return self._counts


class SavedCounts(FineCounts):
    """A counts file. Its bytes are held, as another run may replace the folder while the editor is open."""

    def __init__(self, uri: str):
        self._data = read_bytes(uri)
        self._source = for_people(uri)
        self._row_groups: dict[str, list[int]] = defaultdict(list)
        self._decoded: dict[str, FeatureCounts] = {}
        with refusing_damage(self._source):
            self._file = pq.ParquetFile(
                pa.BufferReader(self._data), read_dictionary=["feature"], page_checksum_verification=True
            )
            super().__init__(blank_counts(self._file, self._source))
            for group in range(self._file.num_row_groups):
                for name in self._file.read_row_group(group, ["feature"])["feature"].unique().to_pylist():
                    self._row_groups[name].append(group)

    def feature(self, name: str) -> FeatureCounts:
        if name not in self._decoded:
            with refusing_damage(self._source):
                table = self._file.read_row_groups(self._row_groups[name])
                rows = table.filter(pc.equal(table["feature"], name))
                [self._decoded[name]] = filled([self._features[name]], rows, self.rows.used)
        return self._decoded[name]

    @property
    def whole(self) -> Counts:
        return self._whole

    @cached_property
    def _whole(self) -> Counts:
        return counts_from_bytes(self._data, self._source)
