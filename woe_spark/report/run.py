"""The report of `run`, which is the model's documentation, and the sheets of its workbook."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from woe_spark.binning.model import BinnedModel, Feature
from woe_spark.findings import Severity
from woe_spark.metrics.result import Metrics
from woe_spark.results import Undefined, known, measurements, plain_data
from woe_spark.scans.samples import HOLDOUT, OUT_OF_TIME, TRAIN
from woe_spark.scorecard.card import Card
from woe_spark.scorecard.tables import point_rows
from woe_spark.validation.folds import CrossValidation
from woe_spark.validation.results import Validation
from woe_spark.validation.segments import MATERIAL_GINI, SegmentTests

from .card import (
    card_terms,
    coefficients_section,
    leak_paragraphs,
    points_section,
    reasons_section,
    without_repeats,
)
from .decisions import decision_sections, decision_terms, decision_verdicts
from .development import (
    correlations_section,
    data_section,
    left_out_words,
    rejects_section,
    sample_title,
    selection_section,
)
from .document import (
    Block,
    Column,
    Detail,
    Link,
    Number,
    Report,
    Section,
    Table,
    Text,
    Tiles,
    Words,
    feature_link,
)
from .evaluation import error_verdict, performance_sections, performance_terms
from .formats import counted, interval, rows_used, show
from .model import Record, binning_terms, feature_sections, ranking_section, target_words, units
from .outcomes import history_section, outcome_sections
from .parts import PSI_TERMS, Samples, records_table
from .shown_settings import FIT_SECTIONS, Given, data_name, settings_table

_CARD_SECTIONS = ("split", "selection", "scorecard", "segments", "rejects")
_JUDGING_SECTIONS = ("evaluate", "strategy", "grades", "monitor", "checks")
_HOLDOUT_TERMS: dict[str, Words] = {
    "Holdout": "Bins, coefficients and any threshold come from the training rows. Selection sees the "
    "holdout's PSI, and none of its outcomes. Baselines are those of the last sample shown. Figures are "
    "those of the prediction, before points are rounded."
}
_FOLD_TERMS: dict[str, Words] = {
    "Cross-validation": "The training rows are divided into folds. For each, bins, selection and points are "
    "found again from the others alone, and tested on it. The interval is for the final card's Gini on new "
    "rows, and allows for the folds' cards sharing rows.",
    "Out of fold": "The training rows, each scored by the card that never saw it. Their Gini compares rows "
    "across folds, so it differs a little from the mean of the folds. Their intervals take the cards as "
    "given, and so are narrower than that of cross-validation.",
}


def run_report(
    model: BinnedModel, card: Card, validation: Validation, settings: Given, model_hash: str
) -> Report:
    """The report of a card and its validation. `model` has every feature that was binned."""
    has_holdout = HOLDOUT in validation.samples
    by_title = {sample_title(name): sample.metrics for name, sample in validation.samples.items()}
    of = " on the holdout" if has_holdout else " out of fold"
    samples = Samples(by_title, sample_title(validation.tested_name), of)
    data = data_name(settings)
    conclusion = list(_conclusion(card, validation))
    columns = plain_data(validation.columns)
    return Report(
        title="Scorecard report" if card.has_score else "Additive table report",
        data=data,
        subject=_subject(card, validation),
        conclusion=[*leak_paragraphs(validation.leaks), *conclusion],
        findings=without_repeats(validation.findings, validation.leaks),
        blocks=[
            _summary_sheet(card, validation, conclusion, data, model_hash),
            records_table(plain_data(point_rows(card)), "Card"),
            Text(f"{rows_used(validation.rows)} Holdout: {validation.split}.", Detail.TERMINAL),
            _tiles(model, card, validation),
            _figures_by_sample(card, by_title),
            _segments_section(validation.segments),
            _folds_section(card, validation.cross_validation),
            *decision_sections(samples),
            *performance_sections(samples),
            Section("Stability of the score", list(_score_bands(card, validation)), "stability"),
            points_section(card, validation.rejects, validation.comparison.overrides),
            history_section(card.model.used_history),
            reasons_section(card, validation.rejects is not None),
            rejects_section(card, validation.rejects, "holdout" if has_holdout else "training rows"),
            *outcome_sections(validation.data.outcome),
            data_section(validation.data, card),
            selection_section(card, validation.columns),
            records_table(columns, "Columns"),
            coefficients_section(card, {row["feature"]: row for row in columns}),
            correlations_section(card, validation.correlations),
            ranking_section(model, "Ranking", Detail.FULL),
            Section("Features", partial(_features, model, card, validation), "features"),
        ],
        terms={
            **(_HOLDOUT_TERMS if has_holdout else {}),
            **(_FOLD_TERMS if validation.cross_validation else {}),
            **binning_terms(model),
            **card_terms(card, validation.rejects),
            **decision_terms(samples.main.decisions),
            **performance_terms(samples.main),
            **PSI_TERMS,
        },
        settings=settings_table(settings, *FIT_SECTIONS, *_CARD_SECTIONS, *_JUDGING_SECTIONS),
        model_hash=model_hash,
        rest="metrics.json",
    )


def _subject(card: Card, validation: Validation) -> Words:
    words = [target_words(card.model)]
    if card.decision_labels:
        words.append(" The lower a row's score, the likelier the event.")
    elif card.has_score:
        words.append(
            " In credit terms, an event is a bad, a non-event a good and a row an account or applicant. "
            "Higher scores are safer."
        )
    else:
        words.append(" Its card is an additive table, whose points give a prediction and not a score.")
    train = validation.samples[TRAIN].rows.used
    if HOLDOUT in validation.samples:
        holdout = f"a holdout of {validation.tested.rows.used:,} ({validation.split})"
        words.append(f" The card was built on {train:,} rows and tested on {holdout}.")
    else:
        words.append(
            f" The card was built on all {train:,} rows. Its method was tested on {validation.split}."
        )
    if left_out := validation.rows.read - validation.rows.used:
        words += [f" Another {left_out:,} were ", Link("left out", "rows"), "."]
    return words


def _conclusion(card: Card, validation: Validation) -> Iterator[Words]:
    holdout = validation.tested.metrics
    train = validation.samples[TRAIN].metrics
    has_holdout = HOLDOUT in validation.samples
    decisions = holdout.decisions
    if decisions and decisions.strategy and decisions.strategy.verdict:
        whose = "These are the holdout's figures." if has_holdout else "Each row is scored out of fold."
        yield f"{decisions.strategy.verdict} {whose}"
        if decisions.strategy.rule == "capacity" and card.cutoff is not None:
            shared = " The holdout has only its share of the places." if has_holdout else ""
            yield f"Rows with the same score stay together, so the list may not match the capacity.{shared}"
    if has_holdout:
        yield _performance(card, holdout, train)
    if validation.segments:
        yield validation.segments.verdict
    if validation.cross_validation:
        yield _cross_validated(card, validation.cross_validation, train)
    if has_holdout:
        yield _stability(card, validation)
    if card.method == "joint":
        yield (
            "This is a joint card: the cuts and points of all features were fitted together. A classic WOE "
            "card bins each feature alone and gives it one coefficient."
        )
    gini = known(holdout.gini)
    woe_gini = validation.comparison.woe_holdout_gini
    if gini is not None and woe_gini is not None:
        yield (
            f"On the same holdout, the WOE card has a Gini of {show(woe_gini, '.3f')}: "
            f"a difference of {show(gini - woe_gini, '+.3f')}."
        )
    yield from decision_verdicts(decisions)
    if OUT_OF_TIME in validation.samples:
        yield _out_of_time(card, validation)
    if validation.rejects:
        yield [
            "The points include ",
            Link("reject inference", "rejects"),
            f", which assumes that {validation.rejects.assumption}. All figures are for accepts, among whom "
            "such a card tends to predict too many events.",
        ]


def _cross_validated(card: Card, found: CrossValidation, train: Metrics) -> str:
    ginis = sorted(one.gini for one in found.folds)
    features = counted(len(card.used_features), "feature")
    text = (
        f"Cross-validation in {len(ginis)} folds gives the card of {features} "
        f"a Gini of {_gini(found, train.heading.confidence)}, against {show(train.gini, '.3f')} in training. "
        f"The folds range from {interval([ginis[0], ginis[-1]], '.3f')}."
    )
    if not found.gini_interval or found.gini_interval[0] <= 0:
        text += " That is not clearly better than chance."
    return text


def _folds_section(card: Card, found: CrossValidation | None) -> Section | None:
    if found is None:
        return None
    by_fold = [
        Column("Fold", "fold", "word"),
        Column("Rows", "rows"),
        Column("Gini", "gini", ".3f"),
        Column("Features", lambda fold: len(fold.features)),
    ]
    by_feature = [
        Column("Feature", feature_link, "text"),
        Column(f"Folds, of {len(found.folds)}", found.chosen.get),
        Column("On the card", lambda name: "yes" if name in card.used_features else "no", "word"),
    ]
    note = "A feature that few folds choose may owe its place to luck, or stand in for a similar one."
    blocks = [
        Table(by_fold, found.folds, Detail.SUMMARY, title="Each fold", sheet="Folds"),
        Table(
            by_feature,
            list(found.chosen),
            title="How often each feature was chosen",
            notes=[note],
            sheet="Chosen in folds",
        ),
    ]
    return Section("Cross-validation", blocks, "folds")


def _segments_section(tests: SegmentTests | None) -> Section | None:
    if tests is None:
        return None
    columns = [
        Column("Segment", "segment", "text"),
        Column("Holdout rows", "holdout_rows"),
        Column("Gini", "gini", ".3f", look="strong"),
        Column("Single card", "single_gini", ".3f"),
        Column("Gain", "gain", "+.3f"),
        Column("Interval", "gain_interval", ".3f", Detail.OVERVIEW, interval=True, look="faint"),
        Column("p-value", "p_value", "p"),
        Column("Fitted on", "train_rows", detail=Detail.OVERVIEW),
        Column("Their event rate", "train_event_rate", ".2%", Detail.OVERVIEW),
        Column("Features", lambda row: len(row.get("features", ())) or "", detail=Detail.OVERVIEW),
    ]
    rows = [{**vars(one), **vars(one.holdout)} for one in tests.cards]
    about = (
        "The single card is the one that the same settings give without [segments]. Both are measured on the "
        "same holdout. Segmenting counts as worth it if the gain in Gini over all rows is beyond chance and "
        f"at least {MATERIAL_GINI}. That Gini also rewards ranking the segments against each other."
    )
    total = {"segment": "All rows", **vars(tests.overall)}
    table = Table(columns, rows, Detail.SUMMARY, total=total, sheet="Segment cards")
    return Section("Segments against a single card", [Text(about), table], "segment-cards")


def _gini(metrics: Metrics | CrossValidation, confidence: float) -> str:
    gini = show(metrics.gini, ".3f")
    if not metrics.gini_interval:
        return gini
    level = show(100 * confidence, "g")
    return f"{gini} ({level}% interval {interval(metrics.gini_interval, '.3f')})"


def _performance(card: Card, holdout: Metrics, train: Metrics) -> str:
    name = f"The card of {counted(len(card.used_features), 'feature')}"
    if holdout.errors and train.errors:
        return (
            f"{name} has an R² of {show(holdout.errors.r2, '.3f')} on the holdout, against "
            f"{show(train.errors.r2, '.3f')} in training."
        )
    if isinstance(holdout.gini, Undefined):
        return f"{name} is not validated: on the holdout, {holdout.gini.reason}."
    in_training = show(train.gini, ".3f")
    gini = _gini(holdout, holdout.heading.confidence)
    text = f"{name} has a Gini of {gini} on the holdout, against {in_training} in training."
    if not holdout.gini_interval or holdout.gini_interval[0] <= 0:
        text += " That is not clearly better than chance."
    return text


def _stability(card: Card, validation: Validation) -> str:
    sample = validation.samples[HOLDOUT]
    score = sample.score
    if score is None:
        return ""
    band = score.band if score.band == "stable" or score.beyond_sampling else "within sampling error"
    text = f"The score's PSI from train to holdout is {show(score.psi, '.3f')}, which is {band}."
    if sample.metrics.errors:
        return f"{error_verdict(sample.metrics.errors, ' there')} {text}"
    rates = plain_data(score)
    text += (
        f" On the holdout it predicts an event rate of {show(rates.get('expected_event_rate'), '.2%')}, "
        f"and {show(rates.get('event_rate'), '.2%')} is observed."
    )
    if card.correction:
        text += " Probabilities are set to the population's event rate, so they need not match this sample's."
    return text


def _out_of_time(card: Card, validation: Validation) -> str:
    sample = validation.samples[OUT_OF_TIME]
    gini = _gini(sample.metrics, sample.metrics.heading.confidence)
    psi = show(sample.score and sample.score.psi, ".3f")
    sentences: list[str | None] = [
        f"On {sample.rows.used:,} later rows, out of time, its Gini is {gini} and the score's PSI {psi}."
    ]
    decisions = sample.metrics.decisions
    if decisions and decisions.strategy and card.cutoff is not None:
        sentences.append(decisions.strategy.verdict)
    if decisions and decisions.grades:
        sentences.append(decisions.grades.verdict)
    return " ".join(filter(None, sentences))


def _tiles(model: BinnedModel, card: Card, validation: Validation) -> Tiles:
    sample = validation.tested
    name = "Holdout" if HOLDOUT in validation.samples else "Out-of-fold"
    figures = {} if card.cutoff is None else {"Cut-off": show(card.cutoff, "exact")}
    if validation.cross_validation:
        figures["Cross-validated Gini"] = show(validation.cross_validation.gini, ".3f")
    if HOLDOUT in validation.samples:
        figures["Holdout Gini"] = show(sample.metrics.gini, ".3f")
    if scores := sample.metrics.scores:
        figures[f"{name} AUC"] = show(scores.auc, ".3f")
        figures[f"{name} KS"] = show(scores.ks, ".3f")
    if errors := sample.metrics.errors:
        figures[f"{name} R²"] = show(errors.r2, ".3f")
        figures[f"{name} RMSE"] = show(errors.rmse, units(model))
    if sample.score:
        figures["Score PSI"] = show(sample.score.psi, ".3f")
    figures["Features in the card"] = f"{len(card.used_features):,} of {len(model.features):,}"
    return Tiles(figures)


def _figures_by_sample(card: Card, samples: Mapping[str, Metrics]) -> Table:
    """The chief figures, for the outputs that have no room for the sections on performance."""
    rows: dict[str, dict[str, object]] = {"Rows": {"figure": "Rows"}}
    for name, metrics in samples.items():
        rows["Rows"][name] = metrics.rows.used
        for one in measurements(metrics.scores or metrics.errors):
            spec = units(card.model) if one.spec == "amount" else one.spec
            row = rows.setdefault(one.title, {"figure": one.title})
            row[name] = Number(known(one.value), spec)
            # Out of fold, only the interval of cross-validation allows for the cards sharing rows.
            if name == "Holdout":
                row["interval"] = Number(one.interval, spec)
    columns = [
        Column("", "figure", "text"),
        *(Column(name, name) for name in samples),
        Column("Holdout interval", "interval", interval=True, look="faint"),
    ]
    return Table(columns, list(rows.values()), Detail.BRIEF)


def _score_bands(card: Card, validation: Validation) -> Iterator[Block]:
    amount = units(card.model)
    for name, sample in validation.samples.items():
        if sample.score is None:
            continue
        title = sample_title(name)
        columns = [
            Column("Score", "bin", "word"),
            Column("Train share", "baseline_share", ".1%"),
            Column(f"{title} share", "share", ".1%"),
            Column("Part of PSI", "psi", ".4f"),
            Column("Train event rate", "baseline_event_rate", ".2%"),
            Column(f"{title} events", "events"),
            Column(f"{title} event rate", "event_rate", ".2%"),
            Column("Predicted", "expected_event_rate", ".2%"),
            Column("Train mean", "baseline_mean", amount),
            Column(f"{title} mean", "mean", amount),
        ]
        rows = [row for row in plain_data(sample.score.bins) if row["share"] or row["baseline_share"]]
        note = "The bands are the deciles of the training scores."
        yield Table(columns, rows, title=f"{title} by score", notes=[note], sheet=f"{title} by score")


def _features(model: BinnedModel, card: Card, validation: Validation) -> Iterator[Block]:
    """The card's features come first."""
    ranked = sorted(model.feature_records(), key=lambda row: row["feature"] in card.dropped)
    left_out = {name: left_out_words(why) for name, why in card.dropped.items()}
    bins = {feature.name: _bins(model, validation, feature) for feature in model.features}
    pattern = " The holdout should follow the same pattern." if HOLDOUT in validation.samples else ""
    yield Text(f"Counts are those of the training rows.{pattern}")
    yield from feature_sections(model, ranked, left_out, bins)
    yield records_table([row for rows in bins.values() for row in rows], "Bins")


def _bins(model: BinnedModel, validation: Validation, feature: Feature) -> Sequence[Record]:
    """A feature's bins, with their figures in each sample but the training one."""
    rows = model.bin_records(feature)
    for name, sample in validation.samples.items():
        if feature.name not in sample.features:
            continue
        for row, drift in zip(rows, plain_data(sample.features[feature.name].bins), strict=False):
            row[f"{name}_count"] = drift["count"]
            for key in ("event_rate", "woe", "mean"):
                if key in row:
                    row[f"{name}_{key}"] = drift.get(key) if drift["count"] else None
    return rows


def _summary_sheet(
    card: Card, validation: Validation, conclusion: Sequence[Words], data: str, model_hash: str
) -> Table:
    target = card.model.target
    holdout = validation.samples.get(HOLDOUT)
    later = validation.samples.get(OUT_OF_TIME)
    items = [
        ("Data", data),
        *(("Critical", str(one)) for one in validation.findings if one.severity is Severity.CRITICAL),
        *(("Conclusion", words) for words in conclusion),
        ("Target", target.column),
        ("Event", " or ".join(target.event)),
        ("Weight", target.weight),
        ("Holdout", validation.split),
        ("Holdout Gini", holdout and known(holdout.metrics.gini)),
        ("Cross-validated Gini", validation.cross_validation and validation.cross_validation.gini),
        ("Out-of-time Gini", later and known(later.metrics.gini)),
        ("Method", card.method),
        ("Base score", card.scaling and card.scaling.base_score),
        ("Base odds", card.scaling and card.scaling.base_odds),
        ("Points to double the odds", card.scaling and card.scaling.points_to_double),
        ("Cut-off", card.cutoff),
        ("Threshold for precision and recall", validation.tested.metrics.threshold),
        ("Reason baseline", card.reason_rules.baseline if card.has_score else None),
        ("Standard errors", card.standard_errors if card.method == "woe" else None),
        *(("Note", note) for note in card.notes),
        ("Data fingerprint", validation.data.fingerprint),
        ("Model hash", model_hash),
    ]
    stated = [item for item in items if item[1] not in (None, "")]
    return Table(
        [Column("Item", 0, "word"), Column("Value", 1, "text")], stated, Detail.WORKBOOK, sheet="Summary"
    )
