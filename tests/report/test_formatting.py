import pytest

from trafficopt.core.messages import Message, use_language
from trafficopt.report.formatting import remove_flag_advice
from trafficopt.results.result import NO_MICRO_NOTE


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("They apply at 07:30. --date selects another day.", "They apply at 07:30."),
        ("It is unknown (set it with --country), so 1.5 km remain.", "It is unknown, so 1.5 km remain."),
        ("It is assumed. Specify it with --gtfs. Edge 3--4 is closed.", "It is assumed. Edge 3--4 is closed."),
        (Message("--date has no effect on a SUMO network."), "--date has no effect on a SUMO network."),
    ],
)
def test_note_loses_its_command_line_advice_but_never_its_finding(note, expected):
    assert remove_flag_advice(note) == expected


def test_advice_is_removed_from_a_translated_note():
    with use_language("it"):
        note = remove_flag_advice(NO_MICRO_NOTE)
    assert ("--" in note, "microscopic" in note, note.startswith("Il piano")) == (False, True, True)
