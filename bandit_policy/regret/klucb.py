"""Plain kl-UCB, which never forgets. Garivier and Cappé, COLT 2011."""

from typing import NamedTuple

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret.index import level_after, share_at_level, spread
from bandit_policy.regret.options import LOOKAHEAD, Lookahead
from detector.compiled import Bools, Floats, Record, Table, inline


class KLUCBRule(NamedTuple):
    lookahead: int

    @inline
    def weigh(self, rows: Table, experiment: Record, eligible: Bools, weights: Floats) -> None:
        level = level_after(experiment["rounds"])
        share_at_level(rows["count"], rows["earned"], level, eligible, self.lookahead, weights)
        spread(0.0, eligible, weights)


class KLUCBBackend(CompiledBackend):
    learns = False

    def __init__(self, lookahead: Lookahead = LOOKAHEAD) -> None:
        super().__init__(KLUCBRule(lookahead))
