"""`woe-spark edit`: serves the bin editor until it is stopped. It is no job: it has no settings or Spark."""

import logging

from woe_spark.editor.origin import Origin
from woe_spark.editor.server import EditorServer
from woe_spark.editor.session import EditSession
from woe_spark.errors import WoeSparkError, listing

from .runner import DONE, MISTAKE
from .terminal import Terminal

log = logging.getLogger(__name__)


def serve(folder: str, output: str | None, port: int) -> int:
    """Returns the exit code."""
    with Terminal() as terminal:
        try:
            session = EditSession(Origin.read(folder), output, confined=True)
            server = EditorServer(session, port)
        except WoeSparkError as error:
            terminal.mistake(error)
            return MISTAKE
        with server:
            terminal.show(f"The editor is at this address until you press Ctrl-C:\n{server.address}")
            _serve_until_interrupted(server)
            if unsaved := session.unsaved:
                log.warning("The edits of %s are not saved. Ctrl-C again drops them.", listing(unsaved))
                _serve_until_interrupted(server)
    return DONE


def _serve_until_interrupted(server: EditorServer) -> None:
    try:
        server.serve_forever()
    except KeyboardInterrupt:
        return
