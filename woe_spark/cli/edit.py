"""`woe-spark edit`, which serves the editor until it is stopped. It is no job of the API."""

from contextlib import suppress

from woe_spark.api.editing import edit_session
from woe_spark.editor.origin import Origin
from woe_spark.editor.server import EditorServer
from woe_spark.errors import WoeSparkError, listing

from .runner import DONE, MISTAKE
from .terminal import Terminal


def serve_editor(folder: str, output: str | None, port: int) -> int:
    """Serves the editor until Ctrl-C, and returns the exit code."""
    with Terminal() as terminal:
        try:
            session = edit_session(Origin.read(folder), output, confined=True)
            server = EditorServer(session, port)
        except WoeSparkError as error:
            terminal.mistake(error)
            return MISTAKE
        with server:
            terminal.show(f"The editor is at this address until you press Ctrl-C:\n{server.address}")
            terminal.show(f"{session.saver.confinement} For another place, start it with --output.")
            _serve_until_interrupted(server)
            if session.unsaved and session.recovery_error:
                terminal.warn(
                    f"The edits of {listing(session.unsaved)} are not saved. Ctrl-C again drops them."
                )
                _serve_until_interrupted(server)
            elif session.unsaved:
                terminal.warn(f"The unsaved edits of {listing(session.unsaved)} are kept for the next time.")
    return DONE


def _serve_until_interrupted(server: EditorServer) -> None:
    with suppress(KeyboardInterrupt):
        server.serve_forever()
