"""The default backend: a randomised variant of GLR-klUCB or, by option, the published form."""

import math
from numbers import Real
from typing import Any

from bandit_policy.compiled_backend import CompiledBackend
from bandit_policy.regret.default import DefaultRule
from bandit_policy.regret.options import LOOKAHEAD, Horizon, Lookahead, Share
from bandit_policy.regret.published import PublishedRule

_ALPHA = 0.01  # of the order that Besson's thesis gives its experiments


class GLRKLUCBBackend(CompiledBackend):
    """`alpha` or `horizon` selects kl-UCB's index, with constant or growing forced exploration.

    `published` does too, and makes the form exact: the highest index wins, and the ledger's owner
    is to let a restart keep nothing.
    """

    learns = False

    def __init__(
        self,
        alpha: Share | None = None,
        horizon: Horizon | None = None,
        lookahead: Lookahead | None = None,
        published: bool = False,
    ) -> None:
        self.published = published
        if published:
            lookahead = lookahead or 1
            alpha = _ALPHA if alpha is None and horizon is None else alpha
        if alpha is not None and horizon is not None:
            raise ValueError("give `alpha` or `horizon`, not both")
        if horizon is not None:
            super().__init__(PublishedRule(0.0, float(horizon), lookahead or LOOKAHEAD))
        elif alpha is not None:
            super().__init__(PublishedRule(alpha, 0.0, lookahead or LOOKAHEAD))
        elif lookahead is not None:
            raise ValueError(
                "glr-klucb uses `lookahead` only with `published`, `alpha` or `horizon`; "
                "the default's weights serve any number of decisions"
            )
        else:
            super().__init__(DefaultRule())
            self.needs_range = False


def standalone(
    delta: float | None = None, threshold: str = "practical", restart: str = "local", **options: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the backend's options and the arguments of `Ledger.tune`, outside the daemon.

    There the published form is exact: it plays the highest index, and a restart keeps nothing.
    """
    if delta is not None and not (isinstance(delta, float) and 0 < delta < 1):
        raise ValueError(f"delta must lie between 0 and 1, not {delta!r}")
    if threshold not in ("practical", "proven"):
        raise ValueError(f"threshold must be 'practical' or 'proven', not {threshold!r}")
    if restart not in ("local", "global"):
        raise ValueError(f"restart must be 'local' or 'global', not {restart!r}")
    horizon, published = options.get("horizon"), options.get("published", False)
    if not isinstance(published, bool):
        raise ValueError(f"published must be true or false, not {published!r}")
    published = published or horizon is not None or options.get("alpha") is not None
    if delta is None:
        # The authors' threshold, ln(n^1.5 sqrt(horizon)), lacks the factor 3 of ours.
        delta = 3 / math.sqrt(max(float(horizon), 10)) if isinstance(horizon, Real) else 0.01
    tuning = {
        "delta": delta,
        "proven": threshold == "proven",
        "everywhere": restart == "global",
        "published": published,
    }
    return ({"lookahead": 1} | options if published else options), tuning
