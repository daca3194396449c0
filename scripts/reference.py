"""Writes docs/settings.md and docs/api.md from the code: python scripts/reference.py"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import tomli_w
from pydantic.fields import FieldInfo

import woe_spark
from woe_spark.settings import Settings
from woe_spark.settings.section import Section, declared_types

DOCS = Path(__file__).parents[1] / "docs"
_GENERATED = "<!-- Written by scripts/reference.py. Change the code, and run that. -->"
# How commands drive a result. Users have no need of them.
_FOR_COMMANDS = ("document", "write_files", "notes")
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_SETTINGS_INTRODUCTION = """\
Every key of a settings file. `--set section.key=value` and Python's keywords take the same names and values.
An unknown key is an error, and one value may stand for a list of one.
[Running jobs](operations.md) has the flags, and how several files combine."""
_API_INTRODUCTION = """\
The public names of `import woe_spark as ws`. They and the stages in `woe_spark.ml` keep working in later
releases; all else is private. [Python](python.md) shows them in use, and keywords take the values of the
[settings](settings.md). In the examples, `loans` is a table of 2,000 loans and `model` is fitted on it."""


def pages() -> dict[str, str]:
    settings = ["# Settings", _GENERATED, _SETTINGS_INTRODUCTION, *_settings_blocks()]
    api = ["# Python API", _GENERATED, _API_INTRODUCTION, *_api_blocks()]
    return {"settings.md": "\n\n".join(settings) + "\n", "api.md": "\n\n".join(api) + "\n"}


def tables(section: type[Section] = Settings, path: str = "") -> Iterator[tuple[str, type[Section]]]:
    """Each TOML table's name and its section, parents first."""
    for key in section.model_fields:
        # A table of tables has names of the user's choosing.
        by_name = f"{key}.{'FEATURE' if key in ('overrides', 'reasons') else 'NAME'}"
        for name in (key, by_name):
            for one in declared_types(section, name.split(".")):
                if inspect.isclass(one) and get_origin(one) is None and issubclass(one, Section):
                    yield path + name, one
                    yield from tables(one, f"{path}{name}.")


def _settings_blocks() -> Iterator[str]:
    listed: dict[tuple[str, type], str] = {}
    for name, section in sorted(tables(), key=lambda table: not table[0].startswith("input")):
        yield f"## `[{name}]`"
        keys = {(key, _declarer(section, key)): field for key, field in section.model_fields.items()}
        new = {key: field for key, field in keys.items() if key not in listed}
        for earlier in dict.fromkeys(listed[key] for key in keys if key in listed):
            absent = [f"`{key[0]}`" for key, table in listed.items() if table == earlier and key not in keys]
            but = f" but {', '.join(absent)}" if absent else ""
            yield f"The keys of `[{earlier}]`{but}{', and:' if new else '.'}"
        if new:
            rows = [_row(key, field) for (key, _), field in new.items()]
            yield "\n".join(["| Key | Values | Default | Meaning |", "|---|---|---|---|", *rows])
        listed |= dict.fromkeys(new, name)
    yield "## `[derive]`"
    yield f"{Settings.model_fields['derive'].description}. See [derived columns](derived.md)."


def _declarer(section: type, key: str) -> type:
    return next(one for one in section.__mro__ if key in inspect.get_annotations(one))


def _row(key: str, field: FieldInfo) -> str:
    values = ", ".join(dict.fromkeys(_values([field.annotation, *field.metadata]))).replace(
        "table, ", "table of "
    )
    cells = (f"`{key}`", values, _default(field), field.description or "")
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _values(parts: Any) -> Iterator[str]:
    """The choices and bounds in a type."""
    for part in parts:
        if get_origin(part) is Literal:
            yield from (f"`{_toml(choice)}`" for choice in get_args(part))
        elif isinstance(part, FieldInfo):
            yield from _values(part.metadata)
        elif get_origin(part) in (tuple, list, dict):
            yield "table" if get_origin(part) is dict else "list"
            yield from _values(one for one in get_args(part) if get_origin(one) in (Annotated, Literal))
        else:
            yield from (f"{sign} {getattr(part, key)}" for key, sign in _BOUNDS.items() if hasattr(part, key))
            yield from _values(get_args(part))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default in (None, (), {}, "") or isinstance(default, Section) else f"`{_toml(default)}`"


def _toml(value: Any) -> str:
    return " ".join(tomli_w.dumps({"key": value}).removeprefix("key = ").split())


def _api_blocks() -> Iterator[str]:
    public = {name: getattr(woe_spark, name) for name in woe_spark.__all__}
    errors = {
        name: one for name, one in public.items() if inspect.isclass(one) and issubclass(one, Exception)
    }
    yield "## Functions"
    for name, one in public.items():
        if not inspect.isclass(one):
            yield from _entry(name, one)
    for name, one in public.items():
        if inspect.isclass(one) and name not in errors:
            yield from (f"## `{name}`", _text(one))
            for member, value in members(one):
                yield from _entry(f"{name}.{member}", value)
    yield "## Errors"
    yield "\n".join(f"- `{name}`: {_text(one)}" for name, one in errors.items())


def members(kind: type) -> Iterator[tuple[str, Any]]:
    """The methods and properties that users call, with those inherited from this package's classes."""
    own = [vars(base) for base in kind.__mro__ if base.__module__.startswith("woe_spark")]
    for name in dict.fromkeys(name for names in own for name in names):
        value = inspect.getattr_static(kind, name)
        is_public = name[0] != "_" and name not in _FOR_COMMANDS
        if is_public and (inspect.isfunction(value) or isinstance(value, property | cached_property)):
            yield name, value


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}`"
    if inspect.isfunction(value):
        call = f"{name.rpartition('.')[2]}({_parameters(value)})"
        yield f"```text\n{textwrap.fill(call, 100, subsequent_indent='    ')}\n```"
    yield _text(value)


def _parameters(function: Any) -> str:
    """As in the source, less the types, whose spelling differs between versions of Python."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^self(, )?", "", ast.unparse(definition.args))


def _text(value: Any) -> str:
    paragraphs = (inspect.getdoc(value) or "").split("\n\n")
    return "\n\n".join(map(_paragraph, paragraphs))


def _paragraph(text: str) -> str:
    """A paragraph of a docstring as Markdown."""
    heading, _, rest = text.partition("\n")
    body = textwrap.dedent(rest)
    if text.startswith(">>>"):
        return f"```pycon\n{text}\n```"
    if heading in ("Example:", "Examples:"):
        return _paragraph(body)
    if heading in ("Args:", "Attributes:"):
        return re.sub(r"(?m)^([*\w, ]+):", r"- `\1`:", re.sub(r"\n +", " ", body))
    if heading in ("Returns:", "Raises:"):
        return f"{heading} {' '.join(body.split())}"
    return text


if __name__ == "__main__":
    for file, page in pages().items():
        (DOCS / file).write_text(page, encoding="utf-8")
