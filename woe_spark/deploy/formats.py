"""The formats that rules are exported to. A new export is a module that renders `Rules`, and a line here."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeAlias

import pyarrow as pa

from woe_spark.errors import SettingsError, suggestion

from .cases import cases_table
from .conditions import with_conditions_as_tables
from .pmml import to_pmml
from .python_file import to_python
from .rules import Rules
from .sas import to_sas
from .sql import to_sql

Exported: TypeAlias = str | bytes | pa.Table


@dataclass(frozen=True)
class Request:
    """What is to be exported. Only some formats use the last three."""

    rules: Rules
    model_hash: str
    dialect: str = ""
    table: str = ""
    keys: Sequence[str] | None = None


@dataclass(frozen=True)
class Format:
    """How a format is rendered, and which parts of a request it needs or takes."""

    render: Callable[[Request], Exported]
    needs: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()
    # Whether it can be printed.
    is_text: bool = True
    # The endings that its file may have, if they matter.
    endings: tuple[str, ...] = ()


def _to_onnx(request: Request) -> bytes:
    require_extra("onnx")
    from .onnx_graph import to_onnx

    return to_onnx(with_conditions_as_tables(request.rules), request.model_hash)


FORMATS = {
    "sql": Format(
        lambda one: to_sql(one.rules, one.model_hash, one.dialect, one.table, one.keys),
        needs=("dialect", "table"),
        takes=("dialect", "table", "keys"),
    ),
    "python": Format(lambda one: to_python(one.rules, one.model_hash)),
    "pmml": Format(lambda one: to_pmml(with_conditions_as_tables(one.rules), one.model_hash)),
    "onnx": Format(_to_onnx, is_text=False),
    "sas": Format(
        lambda one: to_sas(with_conditions_as_tables(one.rules), one.model_hash, one.table or "applicants"),
        takes=("table",),
    ),
    "cases": Format(lambda one: cases_table(one.rules, one.model_hash), endings=(".csv", ".parquet")),
}


def format_for(name: str, dialect: str | None, table: str | None, path: str | None) -> Format:
    """The format of that name, if it can be exported with these options."""
    if name not in FORMATS:
        raise SettingsError(
            f"The format {name!r} is not one of {', '.join(FORMATS)}.{suggestion(name, FORMATS)}"
        )
    format = FORMATS[name]
    for option, value in {"dialect": dialect, "table": table}.items():
        if value is None and option in format.needs:
            raise SettingsError("SQL needs a dialect and a table, such as --dialect duckdb --table loans.")
        if value is not None and option not in format.takes:
            users = " and ".join(key.upper() for key, other in FORMATS.items() if option in other.takes)
            raise SettingsError(f"A {option} is only for {users}. Leave it out to export to {name}.")
    if path is not None and format.endings and not path.lower().endswith(format.endings):
        raise SettingsError(f"End the name of the file for {name} in {' or '.join(format.endings)}.")
    return format


def as_bytes(exported: Exported, name: str = ".csv") -> bytes:
    """The content of an export's file. A table is CSV or Parquet, by the end of the file's `name`."""
    if isinstance(exported, bytes):
        return exported
    if isinstance(exported, str):
        return (exported.removesuffix("\n") + "\n").encode()
    from pyarrow import csv, parquet

    write = csv.write_csv if name.lower().endswith(".csv") else parquet.write_table
    file = io.BytesIO()
    write(exported, file)
    return file.getvalue()


def require_extra(name: str) -> None:
    """Fails unless the extra that is named after its package is installed."""
    if find_spec(name) is None:
        raise SettingsError(f'This needs the package {name}. Run: pip install ".[{name}]"')
