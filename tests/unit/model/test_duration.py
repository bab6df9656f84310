import click
import pytest

from cli.options import DURATION, PERIOD, SECONDS
from foreman.model.duration import read_duration


@pytest.mark.parametrize(
    ("written", "seconds"),
    [("90", 90), ("0", 0), ("250ms", 0.25), ("20 m", 1200), ("1.5H", 5400), ("7d", 604_800)],
)
def test_a_duration_is_a_number_and_a_unit(written, seconds):
    assert read_duration(written, bare="s") == seconds


@pytest.mark.parametrize("written", ["", "m", "-1s", "1e3", "1h30m", "1,5h", "2w", "9" * 10])
def test_anything_else_is_no_duration(written):
    assert read_duration(written, bare="s") is None


def test_each_option_has_its_own_meaning_for_a_bare_number():
    assert (DURATION("1500"), DURATION("2s"), SECONDS("1.5")) == (1500, 2000, 1.5)
    assert (PERIOD("Week"), PERIOD("12h"), PERIOD("none")) == (604_800, 43_200, 0)
    for written in ("12", "0h", "1ms"):
        with pytest.raises(click.BadParameter, match="a length such as 12h"):
            PERIOD(written)
