"""The steps of the fit: smooth curves on the cells, features that add something, bins, and pairs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np

from woe_spark.binning.model import Feature, WoeModel
from woe_spark.errors import SettingsError
from woe_spark.scans.arrays import Floats, Integers
from woe_spark.scorecard.card import Dropped
from woe_spark.scorecard.selection import Selection
from woe_spark.scorecard.terms import Term
from woe_spark.scorecard.thin_bins import cautious_log_odds

from .cells import FeatureCells, woe_of
from .packing import containing_bins
from .pairs import PairTable, Side, best_pairs
from .passes import TrainingRows
from .priors import Prior, feature_prior, pair_prior
from .regression import PenalisedFit, QuadraticLikelihood
from .shapes import best_groups, split_further
from .sums import TableLayout

# In units of chi-squared: far less than one standard error in any direction.
_CLOSE_ENOUGH = 0.05
# Log-odds that differ by less come to about half a point.
_FLAT = 0.02
_SWEEPS = 2
_PAIR_EVIDENCE = 4.0
# A design effect is estimated from fitted residuals, which understate it. This is Akaike's charge for it.
_PER_DESIGN_EFFECT = 2.0
# The further evidence that it takes to be the only thing on a card that might otherwise be empty.
_FIRST_FEATURE, _FIRST_PAIR = 3.0, 6.0


@dataclass(eq=False)
class Curves:
    """A penalised fit on the cells, whose tables are the features in order and then the pairs."""

    model: WoeModel
    features: Sequence[FeatureCells]
    # The features that have one coefficient on their WOE, and keep their bins.
    plain: Collection[int]
    # By name, those among them whose coefficient was held back, and stays as it is.
    held: Mapping[str, float]
    fit: PenalisedFit
    # The tables that stay, and why each of the others left.
    kept: list[int]
    left: dict[int, Dropped] = field(default_factory=dict)
    shrinkage: dict[int, float] = field(default_factory=dict)
    card_warnings: list[str] = field(default_factory=list)
    # By feature: the group of each cell, and what had to give way to find them.
    groups: dict[int, Integers] = field(default_factory=dict)
    warnings: dict[int, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: WoeModel,
        features: Sequence[FeatureCells],
        plain: Collection[int],
        training: TrainingRows,
        start: Floats,
        held: Mapping[str, float],
    ) -> "Curves":
        layout = TableLayout(tuple(Term.single(*numbered) for numbered in enumerate(features)))
        priors = [prior_of(model, one, i in plain, held) for i, one in enumerate(features)]
        one_pass = partial(training.sums, [one.packed for one in features])
        likelihood = QuadraticLikelihood(one_pass, layout, start, training.robust)
        fit = PenalisedFit(likelihood, priors, _held_log_odds(model, features, held, layout))
        if len(plain) < len(features):
            fit.learn_penalties()
        return cls(model, features, plain, held, fit, list(range(len(features))))

    def copy(self) -> "Curves":
        """Of curves that have no bins yet."""
        fit = self.fit.copy()
        return Curves(self.model, self.features, self.plain, self.held, fit, [*self.kept], {**self.left})

    @property
    def are_as_drawn(self) -> bool:
        """Whether the bins that were found are those that were set by hand, where any were."""
        drawn = {table: one.drawn for table, one in enumerate(self.features) if table in self.kept}
        return all(self.binned(t).bins.unmerged == one.bins.unmerged for t, one in drawn.items() if one)

    def follow_drawn(self) -> None:
        self.features = [
            replace(one, plain=one.drawn, recipe=None) if one.drawn else one for one in self.features
        ]

    @property
    def layout(self) -> TableLayout:
        return self.fit.likelihood.layout

    @property
    def pairs(self) -> list[int]:
        return [table for table in self.kept if table >= len(self.features)]

    def select(self, keep: Collection[int], most: int | None, tried: int) -> None:
        """Drops the weakest feature until the rest are more than noise would give among `tried` features.

        One of them has to stand out. The bar for the others falls as more pass it, as in Benjamini and
        Hochberg's procedure. Where most features are noise, it is twice the log of the odds against one.
        """
        best_of_noise = _FIRST_FEATURE + 2 * math.log(tried)
        fitted = len(self.kept)
        while free := [table for table in self.kept if table not in keep]:
            # Removal extrapolates from the last fit. Far from it, that understates the evidence for the rest.
            if len(self.kept) <= fitted / 2:
                self.converge()
                fitted = len(self.kept)
            found = {table: self._evidence(table) for table in self.kept}
            evidence, weakest = min((found[table], -table) for table in free)
            among = tried / len(self.kept)
            bar = math.log(max(among, (among - 1) ** 2))
            if max(found.values()) <= best_of_noise:
                bar = best_of_noise
            if evidence <= bar:
                why = Dropped(
                    "evidence", evidence, f"adds too little: evidence {evidence:.1f}, bar {bar:.1f}"
                )
            elif len(self.kept) > (most or len(self.kept)):
                why = Dropped("max_features", evidence, f"weakest (evidence {evidence:.1f}) beyond the cap")
            else:
                break
            self._remove(-weakest, why)

    def converge(self) -> None:
        self.fit.converge(_CLOSE_ENOUGH)

    def _evidence(self, table: int) -> float:
        charge = self.features[table].charge + _PER_DESIGN_EFFECT * self.fit.likelihood.robust
        return round(self.fit.evidence(table) - charge, 6)

    def _remove(self, table: int, why: Dropped | None = None) -> None:
        self.fit.remove(table)
        self.kept.remove(table)
        self.groups.pop(table, None)
        self.left |= {table: why} if why else {}

    def note_dropped(self, selection: Selection) -> dict[str, Dropped]:
        """A card needs a feature to hold its points, so the last to leave stays if all have."""
        if not self.kept:
            self.kept = list(self.left)[-1:]
            self.card_warnings.append(
                "No feature adds more than noise would, so the card is empty: every row gets the same score."
            )
        for table, why in self.left.items():
            if table not in self.kept:
                selection.drop(self.features[table].name, *why)
        return selection.dropped

    def find_bins(self, keep: Collection[int]) -> None:
        """A feature leaves if its trend and its limits on bins make it flat."""
        while flat := {t: span for t, span in self._bin_all().items() if span < _FLAT and t not in keep}:
            for table, span in flat.items():
                reason = f"within its trend and limits, its log-odds span only {span:.3f}"
                self._remove(table, Dropped("evidence", round(span, 6), reason))
            self.converge()

    def _bin_all(self) -> dict[int, float]:
        """Each feature in turn, so that its bins make up for what those of the others have lost.

        Returns how far each feature's log-odds span.
        """
        curves, likelihood = self.fit.log_odds, self.fit.likelihood
        binned, curvature = curves.copy(), np.diag(likelihood.information)
        for table in [table for table in self.kept if table not in self.plain] * _SWEEPS:
            span, feature = self.layout.spans[table], self.features[table]
            wanted = binned[span] + likelihood.unexplained(table, binned - curves)
            groups, self.warnings[table] = best_groups(feature, wanted, curvature[span], self.model.totals)
            self.groups[table] = groups
            binned[span] = group_means(groups, wanted, curvature[span])[groups]
        binned -= curves - self.fit.without_intercept
        return {table: self._width(table, binned[self.layout.spans[table]]) for table in self.kept}

    def _width(self, table: int, log_odds: Floats) -> float:
        """Of a feature's log-odds by cell, once its thin bins are made cautious."""
        cells, feature = self.features[table], self.binned(table)
        by_bin = group_means(containing_bins(cells.bins, feature.bins), log_odds, cells.weights)
        return float(np.ptp(cautious_log_odds(feature, by_bin)[feature.counts > 0]))

    def binned(self, table: int) -> Feature:
        return self.features[table].joined(self.model, self._groups_of(table), self.warnings[table])

    def _groups_of(self, table: int) -> Integers:
        """A feature without a curve has as few bins as its settings allow."""
        if table not in self.groups:
            feature = self.features[table]
            flat = np.zeros(len(feature.bins))
            self.groups[table], self.warnings[table] = best_groups(
                feature, flat, feature.shares, self.model.totals
            )
        return self.groups[table]

    def add_pairs(self, named: Sequence[tuple[int, int]], among: Sequence[int], most: int) -> None:
        """Adds the `named` pairs, or the best `most` of those between the features `among`."""
        if not (wanted := named or list(combinations(among, 2))):
            return
        sides = {table: self._side(table) for table in {table for pair in wanted for table in pair}}
        at, spans = self.fit.likelihood, self.layout.spans
        sums = at.one_pass(self.layout, self.fit.log_odds, "residual")
        residual = self.layout.matrix(sums.crossed, sums.residual)
        matrices = residual, at.information, at.gradient_variance()
        tables = [
            PairTable.of(sides[a], sides[b], *(one[spans[a], spans[b]] for one in matrices))
            for a, b in wanted
        ]
        charge = 0 if self.kept else _FIRST_PAIR
        # More than are wanted, since some will turn out to tell the same story.
        pairs = list(map(_named_pair, tables)) if named else best_pairs(tables, 2 * most, charge)
        if pairs:
            self._refit_with(pairs)
            if not named:
                self._select_pairs(most)
            self.converge()
            self._cut_for_pairs(sides)

    def _side(self, table: int) -> Side:
        cells, feature = self.features[table], self.binned(table)
        if cells.recipe and not feature.bins.merges and not cells.rules.min_rate_gap:
            feature = cells.joined(
                self.model, split_further(cells, self._groups_of(table), self.model.totals)
            )
        ordered = feature.bins.regular if feature.ordered else 0
        filled = sum(map(bool, feature.rows))
        return Side(cells.name, table, containing_bins(cells.bins, feature.bins), ordered, filled)

    def _refit_with(self, pairs: Sequence[PairTable]) -> None:
        """A feature that added nothing alone comes back for its pairs."""
        features = {*self.kept, *(side.position for pair in pairs for side in pair.sides)}
        layout = TableLayout((*self.layout.terms, *(pair.term for pair in pairs)))
        priors = [
            prior_of(self.model, one, i in self.plain, self.held)
            if i in features
            else Prior.nothing(len(one.bins))
            for i, one in enumerate(self.features)
        ]
        priors += [pair_prior(pair.curvature) for pair in pairs]
        start = np.append(self.fit.log_odds, np.zeros(layout.size - self.layout.size))
        likelihood = replace(self.fit.likelihood, layout=layout, log_odds=start)
        self.fit = PenalisedFit(
            likelihood, priors, _held_log_odds(self.model, self.features, self.held, layout)
        )
        self.fit.learn_penalties()
        self.shrinkage = dict(enumerate((pair.shrinkage for pair in pairs), len(self.features)))
        self.kept = [*sorted(features), *range(len(self.features), len(priors))]

    def _select_pairs(self, most: int) -> None:
        while pairs := self.pairs:
            evidence, weakest = min((self.fit.evidence(table), -table) for table in pairs)
            if evidence > _PAIR_EVIDENCE and len(pairs) <= most:
                break
            self._remove(-weakest)
        paired = {axis.feature for table in pairs for axis in self.layout.terms[table].axes}
        for table in [table for table in self.kept if table in self.left and table not in paired]:
            self._remove(table)

    def _cut_for_pairs(self, sides: dict[int, Side]) -> None:
        """A feature's bins take on the further cuts that its pairs use."""
        for term in (self.layout.terms[table] for table in self.pairs):
            for table, axis in term.axes:
                order = np.argsort(sides[table].bins, kind="stable")
                both = np.array([self._groups_of(table), axis])[:, order]
                self.groups[table] = np.empty(len(order), np.int64)
                self.groups[table][order] = np.append(0, np.cumsum(np.diff(both).any(axis=0)))


def prior_of(model: WoeModel, feature: FeatureCells, plain: bool, held: Collection[str]) -> Prior:
    if feature.name in held:
        return Prior.nothing(len(feature.bins))
    if not plain:
        return feature_prior(feature)
    return Prior.proportional(woe_of(model, feature.plain))


def _held_log_odds(
    model: WoeModel, features: Sequence[FeatureCells], held: Mapping[str, float], layout: TableLayout
) -> Floats:
    log_odds = np.zeros(layout.size)
    for feature, span in zip(features, layout.spans, strict=False):
        if feature.name in held:
            log_odds[span] = held[feature.name] * woe_of(model, feature.plain)
    return log_odds


def group_means(groups: Integers, values: Floats, weights: Floats) -> Floats:
    weights = weights + 1e-6
    return np.bincount(groups, weights * values) / np.bincount(groups, weights).clip(1e-300)


def _named_pair(table: PairTable) -> PairTable:
    for side, sizes in zip(table.sides, (table.curvature.sum(1), table.curvature.sum(0)), strict=True):
        if np.count_nonzero(sizes) < 2:
            raise SettingsError(
                f"scorecard.pairs names {side.name!r}, which has only one bin with rows. "
                f"Give it cuts, groups or min_bins under [overrides.{side.name}]."
            )
    return table.grouped()
