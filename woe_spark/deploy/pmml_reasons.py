"""A card's reasons in a Scorecard's own terms, where those give exactly the card's ranking."""

from dataclasses import dataclass
from itertools import pairwise

from .rules import Rules, Total


@dataclass(frozen=True)
class PmmlReasons:
    """An engine ranks each term's baseline less its points, summed by code, and keeps ties in file order."""

    baselines: list[float]
    # For each term, the code of each cell.
    codes: list[list[str]]

    @classmethod
    def of(cls, rules: Rules, score: Total) -> "PmmlReasons | None":
        """None where it would rank otherwise, as when terms share a code or a costly bin has no reason."""
        ranking = rules.ranking
        if ranking.shared or ranking.fallbacks:
            return None
        if [keys.term for keys in ranking.keys] != [points.term for points in score.parts]:
            return None
        code_of_key = {key: one.code or one.text for key, one in enumerate(ranking.wordings, 1)}
        # Engines give a shortfall of 0 as a reason, so every baseline is a little lower than the card's.
        margin = min([1, *ranking.shortfalls]) / 2
        baselines, codes, ranked, owners = [], [], [], set()
        for position, (part, keys) in enumerate(zip(score.parts, ranking.keys, strict=True)):
            cells = [
                (int(key or 0), float(points or 0))
                for key, points in zip(keys.values, part.values, strict=True)
            ]
            worst, points = max(cells)
            baseline = (
                points + ranking.shortfalls[worst - 1] - margin if worst else min(p for _, p in cells) - 1
            )
            if any((baseline - points >= 0) != bool(key) for key, points in cells):
                return None
            baselines.append(baseline)
            codes.append([code_of_key.get(key or worst, part.term.name) for key, _ in cells])
            ranked += [(key, baseline - points, -position) for key, points in cells if key]
            owners |= {(code_of_key[key], position, ranking.wordings[key - 1]) for key, _ in cells if key}
        same_order = all(lower[1:] <= higher[1:] for lower, higher in pairwise(sorted(ranked)))
        terms_of_codes = {(code, position) for position, own in enumerate(codes) for code in own}
        own_codes = len(terms_of_codes) == len(dict(terms_of_codes)) and len(owners) == len(
            set(code_of_key.values())
        )
        return cls(baselines, codes) if same_order and own_codes else None
