"""The steps of the fit: smooth curves on the slices, features that add something, bins, and pairs."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations

import numpy as np

from woe_spark.binning.bins import holding_bins
from woe_spark.binning.kinds import Binary
from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.errors import SettingsError, listing, suggestion
from woe_spark.findings import Finding
from woe_spark.scans.aggregation import Scannable
from woe_spark.scans.batch import Floats, Integers
from woe_spark.scorecard.card import Card, Dropped
from woe_spark.scorecard.caution import cautious_log_odds, woe_of
from woe_spark.scorecard.fitter import Shortlist
from woe_spark.scorecard.selection import Selection
from woe_spark.scorecard.slices import Slices
from woe_spark.scorecard.terms import Term
from woe_spark.settings import ScorecardSettings

from .pairs import PairTable, Side, best_pairs
from .penalised import PenalisedFit, Prior, QuadraticLikelihood, feature_prior, pair_prior
from .shapes import best_groups, group_means, split_further
from .sums import PackedFeature, TableLayout, TrainingRows

# A pass grows with the square of the features, and the driver's work with the cube of the slices.
MAX_FEATURES = 120
MAX_SLICES = 2_500
# In units of chi-squared: far less than one standard error in any direction.
_CLOSE_ENOUGH = 0.05
# Log-odds that differ by less come to about half a point.
_FLAT = 0.02
_SWEEPS = 2
_PAIR_EVIDENCE = 4.0
# A design effect is estimated from fitted residuals, which understate it. This is Akaike's charge for it.
_PER_DESIGN_EFFECT = 2.0
# The further evidence that it takes to be the only thing on a card that might otherwise be empty.
_FIRST_FEATURE = 3.0
_FIRST_PAIR = 6.0


def are_few(features: Sequence[Slices]) -> bool:
    return len(features) <= MAX_FEATURES and sum(len(one.bins) for one in features) <= MAX_SLICES


def require_few(features: Sequence[Slices]) -> None:
    if not are_few(features):
        raise SettingsError(
            f"{len(features):,} features with {sum(len(one.bins) for one in features):,} slices exceed the "
            f"limit of {MAX_FEATURES} and {MAX_SLICES:,} for free points, pairs and hand-set points. "
            "Let selection choose among them, or keep fewer."
        )


def named_pairs(settings: ScorecardSettings, names: Sequence[str]) -> Sequence[tuple[str, str]]:
    """Returns the pairs that the settings name, whose features have to be among `names`."""
    pairs = () if isinstance(settings.pairs, int) else settings.pairs
    if absent := [name for pair in pairs for name in pair if name not in names]:
        hint = suggestion(absent[0], names) or " Remove the pair."
        raise SettingsError(f"scorecard.pairs names {listing(absent)}, which is not a feature in use.{hint}")
    return pairs


@dataclass(eq=False)
class Curves:
    """A penalised fit on the slices. Its tables are known by number: the features in order, then the pairs.

    Attributes:
        model: The features' own bins.
        features: Their slices.
        training: The rows.
        on_woe: Whether each feature has one coefficient on its WOE and keeps its bins, as on a WOE card.
        held: By name, the coefficients on WOE that were held back, and stay as they are.
        fit: The regression as it stands.
        kept: The tables that are still in it.
        left: Why each of the other features left.
        shrinkage: By pair, the share of its log-odds that is put down to the search.
        groups: By feature, the bin of each slice.
        findings: By feature, the limits on bins that had to give way.
    """

    model: BinnedModel
    features: Sequence[Slices]
    training: TrainingRows
    on_woe: bool = False
    held: Mapping[str, float] = field(default_factory=dict)
    fit: PenalisedFit = field(init=False)
    kept: list[int] = field(default_factory=list)
    left: dict[int, Dropped] = field(default_factory=dict)
    shrinkage: dict[int, float] = field(default_factory=dict)
    groups: dict[int, Integers] = field(default_factory=dict)
    findings: dict[int, Sequence[Finding]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, model: BinnedModel, features: Sequence[Slices], training: TrainingRows, start: Floats
    ) -> "Curves":
        """Fits a free curve for each feature, from these log-odds by slice."""
        curves = cls(model, features, training)
        curves._start(start)
        curves.fit.learn_penalties()
        return curves

    @classmethod
    def around(
        cls,
        card: Card,
        held: Mapping[str, float],
        features: Sequence[Slices],
        rows: Scannable,
        settings: ScorecardSettings,
    ) -> "Curves":
        """Restates a WOE card, so that pairs and hand-set points can be fitted around it."""
        require_few(features)
        slopes = [estimate.coefficient if estimate else 0 for estimate in card.estimates]
        parts = [slope * woe_of(card.model, one.alone) for slope, one in zip(slopes, features, strict=True)]
        start = np.concatenate(parts) + (card.intercept.coefficient - card.correction) / len(features)
        training = TrainingRows.of(rows, card.model.target, settings.standard_errors == "robust")
        curves = cls(card.model, features, training, on_woe=True, held=held)
        curves._start(start.round(3))
        return curves

    def _start(self, log_odds: Floats) -> None:
        layout = TableLayout(tuple(Term.single(table, one) for table, one in enumerate(self.features)))
        one_pass = partial(self.training.sums, [PackedFeature(one.name, one.bins) for one in self.features])
        likelihood = QuadraticLikelihood(one_pass, layout, log_odds, self.training.robust)
        self.fit = PenalisedFit(
            likelihood, list(map(self._prior, self.features)), self._held_log_odds(layout)
        )
        self.kept = list(range(len(self.features)))

    def _prior(self, feature: Slices) -> Prior:
        if feature.name in self.held:
            return Prior.nothing(len(feature.bins))
        return (
            Prior.proportional(woe_of(self.model, feature.alone)) if self.on_woe else feature_prior(feature)
        )

    def _held_log_odds(self, layout: TableLayout) -> Floats:
        log_odds = np.zeros(layout.size)
        for feature, span in zip(self.features, layout.spans, strict=False):
            if feature.name in self.held:
                log_odds[span] = self.held[feature.name] * woe_of(self.model, feature.alone)
        return log_odds

    def copy(self) -> "Curves":
        """Copies curves that have no bins yet."""
        other = Curves(
            self.model, self.features, self.training, self.on_woe, self.held, [*self.kept], {**self.left}
        )
        other.fit = self.fit.copy()
        return other

    @property
    def layout(self) -> TableLayout:
        return self.fit.likelihood.layout

    @property
    def pairs(self) -> list[int]:
        return [table for table in self.kept if table >= len(self.features)]

    @property
    def _totals(self) -> Binary:
        return Binary.cast(self.model.totals)

    def converge(self) -> None:
        self.fit.converge(_CLOSE_ENOUGH)

    # Selection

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
            weakest = min(reversed(free), key=found.__getitem__)
            evidence = found[weakest]
            among = tried / len(self.kept)
            bar = math.log(max(among, (among - 1) ** 2))
            if max(found.values()) <= best_of_noise:
                bar = best_of_noise
            if evidence <= bar:
                reason = f"adds too little: evidence {evidence:.1f}, bar {bar:.1f}"
                self._remove(weakest, Dropped("evidence", evidence, reason))
            elif most and len(self.kept) > most:
                reason = f"weakest (evidence {evidence:.1f}) beyond the cap"
                self._remove(weakest, Dropped("max_features", evidence, reason))
            else:
                break

    def _evidence(self, table: int) -> float:
        charge = self.features[table].charge
        if self.training.robust:
            charge += _PER_DESIGN_EFFECT
        return round(self.fit.evidence(table) - charge, 6)

    def _remove(self, table: int, why: Dropped | None = None) -> None:
        self.fit.remove(table)
        self.kept.remove(table)
        self.groups.pop(table, None)
        if why:
            self.left[table] = why

    # Bins

    def find_bins(self, keep: Collection[int]) -> None:
        """Cuts each curve into bins. A feature leaves if its trend and its limits on bins make it flat."""
        while flat := {t: span for t, span in self._bin_all().items() if span < _FLAT and t not in keep}:
            for table, span in flat.items():
                reason = f"within its trend and limits, its log-odds span only {span:.3f}"
                self._remove(table, Dropped("evidence", round(span, 6), reason))
            self.converge()

    def _bin_all(self) -> dict[int, float]:
        """Bins each feature in turn, so that its bins make up for what those of the others have lost.

        Returns how far each feature's log-odds span.
        """
        curves = self.fit.log_odds
        likelihood = self.fit.likelihood
        binned = curves.copy()
        curvature = np.diag(likelihood.information)
        for table in self.kept * _SWEEPS:
            span = self.layout.spans[table]
            wanted = binned[span] + likelihood.unexplained(table, binned - curves)
            groups = self._regroup(table, wanted, curvature[span])
            binned[span] = group_means(groups, wanted, curvature[span])[groups]
        binned -= curves - self.fit.without_intercept
        return {table: self._width(table, binned[self.layout.spans[table]]) for table in self.kept}

    def _regroup(self, table: int, curve: Floats, curvature: Floats) -> Integers:
        groups, findings = best_groups(self.features[table], curve, curvature, self._totals)
        self.groups[table] = groups
        self.findings[table] = findings
        return groups

    def _groups_of(self, table: int) -> Integers:
        """Returns each slice's bin. A feature without a curve has as few bins as its settings allow."""
        if table in self.groups:
            return self.groups[table]
        feature = self.features[table]
        return self._regroup(table, np.zeros(len(feature.bins)), feature.shares)

    def _width(self, table: int, log_odds: Floats) -> float:
        """Returns the span of a feature's log-odds by slice, once its thin bins are made cautious."""
        slices = self.features[table]
        feature = self.binned(table)
        by_bin = group_means(holding_bins(slices.bins, feature.bins), log_odds, slices.weights)
        return float(np.ptp(cautious_log_odds(feature, by_bin)[feature.counts > 0]))

    def binned(self, table: int) -> Feature:
        return self.features[table].joined(self.model, self._groups_of(table), self.findings[table])

    @property
    def are_as_drawn(self) -> bool:
        """Whether the bins that were found are those that were set by hand, where any were."""
        drawn = {table: one.drawn for table, one in enumerate(self.features) if table in self.kept}
        return all(self.binned(t).bins.unmerged == one.bins.unmerged for t, one in drawn.items() if one)

    def follow_drawn(self) -> None:
        """Fixes the bins that were set by hand."""
        self.features = [
            replace(one, alone=one.drawn, spec=None) if one.drawn else one for one in self.features
        ]

    # Pairs

    def add_pairs(self, settings: ScorecardSettings, shortlist: Shortlist) -> None:
        """Adds the pairs that the settings name, or as many of the best as they allow."""
        names = [one.name for one in self.features]
        named = [(names.index(first), names.index(second)) for first, second in named_pairs(settings, names)]
        most = settings.pairs if isinstance(settings.pairs, int) else len(named)
        if not most:
            return
        wanted = named or list(combinations(self._pairable(shortlist.selection), 2))
        if not wanted:
            return
        sides = {table: self._side(table) for table in {table for pair in wanted for table in pair}}
        tables = self._pair_tables(wanted, sides)
        if shortlist.pairs:
            pairs = list(map(PairTable.grouped_as, tables, shortlist.pairs))
        elif named:
            pairs = [table.grouped_as_named() for table in tables]
        else:
            # More than are wanted, since some will turn out to tell the same story.
            pairs = best_pairs(tables, 2 * most, charge=0 if self.kept else _FIRST_PAIR)
        if not pairs:
            return
        self._refit_with(pairs)
        if not named:
            self._select_pairs(most)
        self.converge()
        self._cut_for_pairs(sides)

    def _pairable(self, selection: Selection | None) -> list[int]:
        """Returns the features among which to search for pairs."""
        # A pair brings both of its features, which a cap might not allow.
        among = self.kept if selection and selection.limits.max_features else range(len(self.features))
        # Slices that were fitted to noise would flatter a pair as well.
        among = [i for i in among if i in self.kept or not self.features[i].searched_freedom]
        # A pair's points could run against a trend that was asked for.
        return [i for i in among if self.features[i].rules.trend in ("auto", "none")]

    def _side(self, table: int) -> Side:
        slices = self.features[table]
        feature = self.binned(table)
        if slices.spec and not feature.bins.merges and not slices.rules.min_rate_gap:
            feature = slices.joined(self.model, split_further(slices, self._groups_of(table), self._totals))
        ordered = feature.bins.regular if feature.ordered else 0
        filled = sum(map(bool, feature.rows))
        return Side(slices.name, table, holding_bins(slices.bins, feature.bins), ordered, filled)

    def _pair_tables(self, wanted: Sequence[tuple[int, int]], sides: Mapping[int, Side]) -> list[PairTable]:
        likelihood = self.fit.likelihood
        spans = self.layout.spans
        sums = likelihood.one_pass(self.layout, self.fit.log_odds, "residual")
        residual = self.layout.matrix(sums.crossed, sums.residual)
        matrices = (residual, likelihood.information, likelihood.gradient_variance())
        return [
            PairTable.of(sides[first], sides[second], *(one[spans[first], spans[second]] for one in matrices))
            for first, second in wanted
        ]

    def _refit_with(self, pairs: Sequence[PairTable]) -> None:
        """Adds the pairs to the fit. A feature that added nothing alone comes back for them."""
        features = {*self.kept, *(side.position for pair in pairs for side in pair.sides)}
        layout = TableLayout((*self.layout.terms, *(pair.term for pair in pairs)))
        priors = [
            self._prior(one) if table in features else Prior.nothing(len(one.bins))
            for table, one in enumerate(self.features)
        ]
        priors += [pair_prior(pair.curvature) for pair in pairs]
        start = np.append(self.fit.log_odds, np.zeros(layout.size - self.layout.size))
        likelihood = replace(self.fit.likelihood, layout=layout, log_odds=start)
        self.fit = PenalisedFit(likelihood, priors, self._held_log_odds(layout))
        self.fit.learn_penalties()
        self.shrinkage = dict(enumerate((pair.shrinkage for pair in pairs), len(self.features)))
        self.kept = [*sorted(features), *range(len(self.features), len(priors))]

    def _select_pairs(self, most: int) -> None:
        """Drops the weakest pair until the rest pass, and then the features that came back only for those."""
        while pairs := self.pairs:
            evidence = {table: self.fit.evidence(table) for table in pairs}
            weakest = min(reversed(pairs), key=evidence.__getitem__)
            if evidence[weakest] > _PAIR_EVIDENCE and len(pairs) <= most:
                break
            self._remove(weakest)
        paired = {axis.feature for table in self.pairs for axis in self.layout.terms[table].axes}
        for table in [table for table in self.kept if table in self.left and table not in paired]:
            self._remove(table)

    def _cut_for_pairs(self, sides: Mapping[int, Side]) -> None:
        """Gives each feature's bins the further cuts that its pairs use."""
        for pair in self.pairs:
            for table, axis in self.layout.terms[pair].axes:
                order = np.argsort(sides[table].bins, kind="stable")
                both = np.array([self._groups_of(table), axis])[:, order]
                self.groups[table] = np.empty(len(order), np.int64)
                self.groups[table][order] = np.append(0, np.cumsum(np.diff(both).any(axis=0)))
