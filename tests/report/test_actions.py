"""Whatever a report warns of, it says what to do next."""

import ast
from pathlib import Path

import woe_spark


def lacks_action(call):
    code, severity = map(ast.unparse, call.args[:2])
    has_action = len(call.args) == 5 or any(keyword.arg == "action" for keyword in call.keywords)
    # A card's file holds each warning and its action as one text.
    return not has_action and severity != "Severity.NOTE" and code != "UNCODED"


def test_every_finding_but_a_note_is_given_an_action():
    sources = [path.read_text(encoding="utf-8") for path in Path(woe_spark.__path__[0]).rglob("*.py")]
    nodes = [node for source in sources if "Finding(" in source for node in ast.walk(ast.parse(source))]
    calls = [
        node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Finding"
    ]
    assert len(calls) > 50
    assert [ast.unparse(call) for call in calls if lacks_action(call)] == []
