"""The kinds of target. A new one is a subclass of `Kind`, in a file of its own, that is listed here."""

from .binary import Binary
from .continuous import Continuous
from .kind import Kind
from .multiclass import Multiclass

__all__ = ["KINDS", "Binary", "Continuous", "Kind", "Multiclass"]

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Binary, Continuous, Multiclass)}
