"""TEMPORARY: Spark only."""

from functools import cached_property
from types import SimpleNamespace

from woe_spark.commands.inputs import require_input


class Reader(SimpleNamespace):
    @cached_property
    def spark(self):
        from woe_spark.engines.spark.session import session

        catalog = any(one.table or one.query for one in self.inputs)
        return self.resources.enter_context(session("woe-spark", self.terminal.log_path, catalog))

    def open(self, input, uses):
        require_input(input)
        from woe_spark.api.sources import read_source

        assert self.spark
        return read_source(input, uses)

    def run(self, work):
        return work()
