import pytest

from woe_spark.binning.kinds.kind import EVENT, NON_EVENT
from woe_spark.binning.target import Target
from woe_spark.errors import DataError, SettingsError


def test_a_listed_label_that_never_occurs_is_named_with_the_nearest():
    target = Target.of("y", ["Late", "Writen off"], ["Paid", "zzz"], None)
    assert target.absent_labels(["Late", "Paid", "Written off"]) == [
        "target.event lists 'Writen off', which no row of 'y' has. Did you mean 'Written off'?",
        "target.non_event lists 'zzz', which no row of 'y' has. It has 'Late', 'Paid', 'Written off'.",
    ]
    assert target.resolve(["Paid"]) == target, "one batch may lack labels"


def test_another_spelling_of_a_number_is_not_absent():
    assert Target.of("y", [True], ["0.0"], None).absent_labels(["0", "1"]) == []


def test_a_misspelt_event_is_named_where_it_leaves_two_non_events():
    with pytest.raises(DataError, match=r"'Writen off'.* Did you mean 'Written off'"):
        Target.of("y", ["Late", "Writen off"], [], None).resolve(["Late", "Paid", "Written off"])


@pytest.mark.parametrize("non_event", [[1], ["1.0"], [True], [0, 1]])
def test_the_default_event_cannot_also_be_a_non_event(non_event):
    with pytest.raises(SettingsError, match="Say which label is the event"):
        Target.of("y", [], non_event, None)
    target = Target.of("y", [2], non_event, None)
    assert (target.classify("2"), target.classify("1")) == (EVENT, NON_EVENT)
