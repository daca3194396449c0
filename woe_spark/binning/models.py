"""A model of any kind of target, and its tables as flat records."""

from collections.abc import Iterable, Mapping
from typing import Any

from woe_spark.results import Document

from .class_model import ClassModel
from .mean_model import MeanModel
from .model import WoeModel

AnyModel = WoeModel | MeanModel | ClassModel


def of_two_classes(model: AnyModel, what: str) -> WoeModel:
    """The model, unless it is of a kind that `what` cannot take."""
    model.target.require_two_classes(what)
    assert isinstance(model, WoeModel)
    return model


def bin_records(model: AnyModel, features: Iterable[Any] | None = None) -> list[Document]:
    chosen: Iterable[Any] = features or model.features
    return [_flat(row) for one in chosen for row in model.bin_rows(one)]


def feature_records(model: AnyModel) -> list[Document]:
    """Strongest first."""
    return [_flat(row) for row in model.feature_rows()]


def _flat(row: object) -> Document:
    """A field such as `woes`, which is by class, becomes `woe_<class>` for each."""
    record: Document = {}
    for name, value in vars(row).items():
        by_class = isinstance(value, Mapping)
        record |= {f"{name[:-1]}_{label}": one for label, one in value.items()} if by_class else {name: value}
    return record
