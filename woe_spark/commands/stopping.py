"""Schedulers stop a job with SIGTERM. As an exception, it lets the job clean up and record its end."""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Stopped(KeyboardInterrupt):
    """Of this kind because Py4J then gives up the call that it is waiting for."""


@contextmanager
def stoppable() -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _stop))
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            from woe_spark.engines.spark.session import stopping_with_the_jvm

            undo.enter_context(stopping_with_the_jvm())
        yield


def ignore_stops() -> None:
    """A job that is already ending must get to write its record."""
    signal.signal(signal.SIGTERM, lambda *_: None)


def _stop(*_: object) -> None:
    ignore_stops()
    raise Stopped("The job was stopped by SIGTERM.")
