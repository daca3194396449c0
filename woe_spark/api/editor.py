"""The editor in a notebook."""

from typing import Any

from woe_spark.editor.server import script, static_text
from woe_spark.editor.session import EditSession
from woe_spark.errors import SettingsError
from woe_spark.redaction import redacting

from .model import Model
from .scorecard import Scorecard

try:
    from anywidget import AnyWidget
except ImportError:
    raise SettingsError(
        'The editor needs anywidget to show in a notebook. Run pip install ".[edit]" in the checkout.'
    ) from None


class Editor(AnyWidget):
    """The editor. Show it as a cell's result; `model` and `card` have what is on screen."""

    _esm = script()
    _css = static_text("editor.css")

    def __init__(self, session: EditSession):
        super().__init__()
        self._session = session
        self.on_msg(self._reply)

    @property
    def model(self) -> Model:
        """The edited model, saved or not."""
        return Model(self._session.fit)

    @property
    @redacting
    def card(self) -> Scorecard:
        """The edited card, saved or not. It is built anew from the run's whole table."""
        return Scorecard(self._session.card.build())

    def _reply(self, _widget: object, message: Any, _buffers: object) -> None:
        reply = {"error": "The editor failed. The notebook's log has the details."}
        try:
            reply = self._session.answer(message["request"])
        finally:
            self.send({"id": message["id"], "reply": reply})
