"""The Parquet tables of stored levels, in `levels/<digest>` beside the model that names them."""

import posixpath
from typing import Any

import pyarrow as pa

from woe_spark.binning.model import BinnedFeature
from woe_spark.errors import DataError
from woe_spark.locations import PathLike, filesystem, for_people, locate


def levels_name(feature: BinnedFeature) -> str:
    assert feature.stored is not None
    return f"levels/{feature.stored.digest}"


def levels_beside(model_path: PathLike, feature: BinnedFeature) -> str:
    return f"{posixpath.dirname(locate(model_path))}/{levels_name(feature)}"


def is_whole(uri: str, feature: BinnedFeature) -> bool:
    try:
        return _dataset(uri).count_rows() == feature.bins.stored_levels
    except (OSError, pa.ArrowException):
        return False


def require_whole(uri: str, feature: BinnedFeature) -> str:
    """A lost file would otherwise turn its levels into "other" without a word."""
    if not is_whole(uri, feature):
        raise DataError(
            f"The levels of {feature.name!r} are absent or incomplete in {for_people(uri)}. "
            "Copy the levels folder together with the model."
        )
    return uri


def woe_of_levels(uri: str, wanted: pa.Array) -> pa.Table:
    import pyarrow.compute as pc

    return _dataset(uri).to_table(["level", "woe"], filter=pc.field("level").isin(wanted.drop_null()))


def copy_levels(source: str | pa.Table, destination: str) -> None:
    import pyarrow.dataset as ds

    fs, path = filesystem(destination)
    ds.write_dataset(
        _dataset(source) if isinstance(source, str) else source,
        path,
        format="parquet",
        filesystem=fs,
        existing_data_behavior="delete_matching",
    )


def _dataset(uri: str) -> Any:
    import pyarrow.dataset as ds

    fs, path = filesystem(uri)
    return ds.dataset(path, filesystem=fs, format="parquet")
