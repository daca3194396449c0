"""What a result tells its reader beyond its figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum


class Severity(str, Enum):
    """How much a finding matters, from the least to the most."""

    # Worth knowing. The result can be used as it is.
    NOTE = "note"
    # Someone should look into it before relying on the result.
    WARNING = "warning"
    # The result should not be used as it is, as when a card has stopped ranking or loses money.
    CRITICAL = "critical"

    def __str__(self) -> str:
        return self.value

    @property
    def rank(self) -> int:
        """A number that grows with the severity, to sort by."""
        return list(Severity).index(self)


@dataclass(frozen=True)
class Finding:
    """Something that the reader of a result should be told.

    Programs test `code` and `severity`. The wording of `text` and `action` may change in any release.

    Attributes:
        code: What was found, as a stable name such as "gini_fell".
        severity: How much it matters.
        text: What was found, in full sentences and with its figures.
        feature: The feature that it is about, or None if it is about the result as a whole.
        action: What to do next, in a full sentence, or None if nothing needs doing.
    """

    code: str
    severity: Severity
    text: str
    feature: str | None = None
    action: str | None = None

    def __str__(self) -> str:
        return self.text if self.feature is None else f"{self.feature}: {self.text}"


def worst_severity(findings: Iterable[Finding]) -> Severity | None:
    """Return the highest severity among the findings, or None if there are none."""
    return max((finding.severity for finding in findings), key=lambda severity: severity.rank, default=None)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort the findings by falling severity. Those of one severity keep their order."""
    return sorted(findings, key=lambda finding: -finding.severity.rank)


def findings_json(findings: Iterable[Finding]) -> dict[str, list[object]]:
    """Return the keys "warnings" and "findings", which the JSON of every result has."""
    listed = list(findings)
    return {
        "warnings": [str(finding) for finding in listed],
        "findings": [vars(finding) | {"severity": finding.severity.value} for finding in listed],
    }
