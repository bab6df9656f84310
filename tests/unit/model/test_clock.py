from datetime import datetime, time

import pytest

from foreman.errors import BadInput
from foreman.model.clock import next_opening, next_time, read_daily, read_hours, read_zone
from foreman.model.fleet.account_limits import Sharing, pauses
from foreman.model.scheduling.budget import Spent
from foreman.model.turn import Utilisation

BERLIN = read_zone("europe/berlin")
NIGHTS = "Mon-Fri 19:00-07:00, Sat-Sun"


def at(written):
    return datetime.fromisoformat(written) if written else None


# Berlin's clocks go forward on 28 March 2027 and back on 31 October, both Sundays at 01:00 UTC.
@pytest.mark.parametrize(
    ("hours", "now", "opens"),
    [
        (NIGHTS, "2027-01-06T12:00+01:00", "2027-01-06T19:00+01:00"),
        (NIGHTS, "2027-01-06T19:00+01:00", None),
        (NIGHTS, "2027-01-07T06:59+01:00", None),
        (NIGHTS, "2027-01-07T07:00+01:00", "2027-01-07T19:00+01:00"),
        (NIGHTS, "2027-01-09T12:00+01:00", None),
        (NIGHTS, "2027-01-11T00:00+01:00", "2027-01-11T19:00+01:00"),
        ("fri-mon", "2027-01-12T12:00+01:00", "2027-01-15T00:00+01:00"),
        ("19:00-07:00", "2027-03-28T04:59Z", None),
        ("19:00-07:00", "2027-03-28T05:00Z", "2027-03-28T17:00Z"),
        ("19:00-07:00", "2027-10-31T05:59Z", None),
        ("19:00-07:00", "2027-10-31T06:00Z", "2027-10-31T18:00Z"),
        ("Sun 02:00-03:00", "2027-03-27T12:00Z", "2027-04-04T00:00Z"),
        ("Sun 02:00-03:00", "2027-10-31T01:30Z", None),
        ("22:00-02:30", "2027-03-28T00:59:59Z", None),
        ("22:00-02:30", "2027-03-28T01:00Z", "2027-03-28T20:00Z"),
        ("02:30-07:00", "2027-03-28T00:59:59Z", "2027-03-28T01:00Z"),
        ("02:30-07:00", "2027-10-31T00:00Z", "2027-10-31T00:30Z"),
    ],
)
def test_hours_follow_the_wall_clock_through_its_changes(hours, now, opens):
    assert next_opening(read_hours(hours), BERLIN, at(now)) == at(opens)


def test_hours_are_read_as_people_type_them():
    typed = " monday \N{EN DASH} FRI  19:00 - 7:00 ,saturday-Sun 00:00-24:00"
    assert read_hours(typed) == read_hours(NIGHTS)


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"hours": "19:00-07:00"}, "needs --timezone"),
        ({"hours": "19-7", "timezone": "UTC"}, '"7" is not a time of day'),
        ({"hours": "weekdays", "timezone": "UTC"}, '"weekdays" is not a day'),
        ({"hours": "19:00", "timezone": "UTC"}, "cannot be read as hours"),
        ({"hours": "Mon,Wed 19:00-07:00", "timezone": "UTC"}, 'could mean all of "mon"'),
        ({"hours": "Mon-Fri, 19:00-07:00", "timezone": "UTC"}, 'could mean all of "mon-fri"'),
        ({"hours": "Sat 6:00-9:00, 10:00-18:00", "timezone": "UTC"}, "Name its days"),
        ({"timezone": "../Berlin"}, "is not a time zone"),
        ({"max_utilisation": 101}, "percentage"),
        ({"daily_cost": float("nan")}, "above zero"),
    ],
)
def test_bad_sharing_is_refused_by_name(terms, said):
    with pytest.raises(BadInput, match=said):
        Sharing(**terms).check()


def test_until_means_the_next_time_that_the_clock_shows_it():
    assert read_daily("7:00  Europe/Berlin") == (time(7), BERLIN)
    assert next_time(time(7), BERLIN, at("2027-03-27T21:00Z")) == at("2027-03-28T05:00Z")
    assert next_time(time(7), BERLIN, at("2027-03-27T01:00Z")) == at("2027-03-27T06:00Z")


def test_a_ceiling_pauses_until_what_it_counts_starts_again():
    sharing = Sharing(None, "Europe/Berlin", max_utilisation=57, daily_tokens=100, daily_cost=2)
    now, midnight, reset = at("2027-03-28T00:30Z"), at("2027-03-28T22:00Z"), at("2027-04-01T00:00Z")

    def ends(tokens=99, cost=1.99, used=0.56, reset_at=reset):
        reported = [Utilisation("seven_day", used, reset_at)]
        return [pause.until for pause in pauses(sharing, now, Spent(cost, tokens), reported)]

    assert ends() == ends(used=0.9, reset_at=now) == []
    assert (ends(tokens=100), ends(cost=2), ends(used=0.57)) == ([midnight], [midnight], [reset])
    assert sharing.day_began(now) == at("2027-03-27T23:00Z")
