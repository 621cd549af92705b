"""Pages for a fall whose outcomes have yet to settle.

The quick path raises an alarm with a run of an arm's outcomes. The run must pass the same tests and
thresholds as settled ones would. The arm has then fallen, and its rows until that moment are passed
over when they settle: the earlier ones would look like a recovery, and the rest are counted.
"""

import numpy as np

from detector.compiled import Record, Table, kernel
from detector.divergence import kl
from streams.incidents import evidence, scan, trouble
from streams.incidents.tables import DEAD, FINE, TESTS
from streams.incidents.threshold import threshold

ALARM = np.dtype(
    [
        ("slot", "i8"),
        ("experiment", "i8"),
        ("after", "i8"),  # how many of the step's rows had settled
        ("now", "f8"),
        ("began", "f8"),
        ("trials", "f8"),
        ("total", "f8"),
        ("evidence", "f8"),  # in nats, allowing for what may be on its way
        ("overdue", "?"),  # the trials are decisions without an outcome
    ],
    align=True,
)


@kernel
def judge(arms: Table, experiments: Table, alarm: Record) -> bool:
    """Return whether the arm has fallen by this alarm. Otherwise nothing is changed."""
    arm, experiment = arms[alarm["slot"]], experiments[alarm["experiment"]]
    series, trials, total = arm["series"], alarm["trials"], alarm["total"]
    if series["state"] != FINE or not trouble.is_watched(arm, experiment):
        return False
    framed = experiment["frame"]["unit"] != 0.0
    if framed and not alarm["overdue"]:  # a breaker counts coins, and the settled path is keener
        return False
    for test in range(TESTS):
        usual, low = evidence.hypotheses(series, experiment, arm["given_others"], test)
        if low == 0.0:
            continue
        nats = min(evidence.log_ratio(trials, total, low, usual), alarm["evidence"])
        if nats >= threshold(series, experiment, test, kl(low, usual)) and (
            test >= DEAD
            or evidence.is_plain_fall(trials, total, trials * series["expected"], experiment)
        ):
            series["run_trials"][test], series["run_total"][test] = trials, total
            series["run_expected"][test] = trials * series["expected"]
            series["run_began"][test], cost = alarm["began"], series["cost"]
            trouble.fall(series, experiment, test)
            if framed:  # what silence has cost cannot be told in the user's units
                series["cost"] = cost
            scan.leave_pool(series, experiment, cost)
            scan.clear_block(series, series["judged_at"])
            arm["counted_to"], series["overdue"] = alarm["now"], alarm["overdue"]
            return True
    return False
