"""The section of a run's report that tests a segmented card against a single one."""

from woe_spark.validation.segments import MATERIAL_GINI, SegmentTests

from .document import Column, Detail, Section, Table, Text


def segments_section(tests: SegmentTests | None) -> Section | None:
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
