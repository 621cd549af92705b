"""P1: the arm whose estimated gain has rank r is pulled in proportion to 1 / r.

Abbasi-Yadkori, Bartlett, Gabillon, Malek and Valko, "Best of Both Worlds: Stochastic and
Adversarial Best-Arm Identification", COLT 2018.
"""

import numpy as np

from detector.compiled import Floats, kernel


@kernel
def zipf_shares(gains: Floats) -> Floats:
    """Tied arms split their ranks' shares, which is what breaking the tie at random would give."""
    arms, order = len(gains), np.argsort(gains)
    shares, first, mass = np.empty(arms), 0, 0.0
    for place in range(arms):
        mass += 1.0 / (arms - place)
        if place + 1 == arms or gains[order[place + 1]] != gains[order[place]]:
            for tied in range(first, place + 1):
                shares[order[tied]] = mass / (place + 1 - first)
            first, mass = place + 1, 0.0
    return np.asarray(shares / shares.sum())
