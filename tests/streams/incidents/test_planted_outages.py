import numpy as np
import pytest

from benchmarks.outage_peers import DAY, HOUR, Alerts
from benchmarks.outages import Outage, Scorer
from tests.support.reward_logs import START, draw, hours


def at(day, hour=0):
    return START + day * DAY + hour * HOUR


def test_scoring_of_a_small_case():
    hour = hours(30, rate=1)
    bad_day = np.isin((hour - 8) // 24, [2, 15, 16, 17, 18, 19])  # day 2 is in the warm-up
    log = draw(0, hour, 1.0 - bad_day, np.arange(len(hour)) % 2)
    outages = [Outage("dead", 1, 0, at(day), at(day, 4)) for day in (15, 20, 22, 24)]
    outages += [Outage("halved", 2, 1, at(15), at(15, 4))]
    # These make two pages, because the gaps are 12 and 13 hours.
    untouched = [(0, 0, at(15, 1)), (0, 0, at(15, 13)), (0, 1, at(15, 13)), (0, 1, at(16, 2))]
    planted = [
        (1, 0, at(15, 2)),  # the untouched log names this arm an hour earlier
        (1, 0, at(20, 4)),  # just in time
        (1, 0, at(22, -1)),  # too early
        (1, 0, at(22, 5)),  # too late
        (1, 1, at(24, 1)),  # another arm
        (2, 0, at(24, 1)),  # another copy
        (2, 1, at(15, 1)),  # the untouched log names only the other arm then
    ]
    alerts = Alerts.of("", untouched + planted, [(at(2), at(3)), (at(15, 1), at(17, 1))])
    scorer = Scorer(log, outages)

    assert scorer.caught(alerts).tolist() == [False, True, False, False, True]
    assert scorer.by_kind(alerts) == [0.25, 1]
    assert scorer.point(alerts)[:2] == (2, 0.625)
    assert len(scorer.notices(alerts)) == 3
    assert scorer.open_share(alerts) == pytest.approx(0.1, abs=0.001)
    assert scorer.worst_days(alerts) == 2

    # Notices that never pause are one page and catch more, but are not a usable setting.
    endless = [(0, 0, at(day, hour)) for day in range(30) for hour in (6, 18)]
    noisy = Alerts.of("", endless + planted, [])
    assert scorer.point(noisy)[:2] == (1, 0.75)
    assert [point[:2] for point in scorer.envelope([noisy, alerts])] == [(2, 0.625)]
