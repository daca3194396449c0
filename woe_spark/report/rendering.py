"""Fills the templates. Everything is escaped unless it is Markup."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from woe_spark.metrics.wording import percent

from . import formats, joint_view


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


class Anchors:
    """Links to features' sections. They go by position, as a name may hold anything."""

    def __init__(self, names: Iterable[str | None]) -> None:
        self.ids = {name: f"feature-{position}" for position, name in enumerate(names, 1)}

    def link(self, name: str | None) -> str:
        """None stands for the score. A feature without a section is plain text."""
        text = "(score)" if name is None else name
        return Markup('<a href="#{}">{}</a>').format(self.ids[name], text) if name in self.ids else text


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("woe_spark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        show=formats.show,
        interval=formats.interval,
        counted=formats.counted,
        percent=percent,
        # Unlike `show`, this leaves a link as Markup.
        blank=lambda value: "" if value is None else value,
    )
    environment.globals["joint_view"] = joint_view
    return environment
