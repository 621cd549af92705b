"""Incidents: when an arm, or a whole experiment, is worse than expected for long enough to page.

`expectation` says what each arm should earn now, from its level, the `season` and the other arms.
`evidence` tests rewards against that, and `trouble` is the state machine that follows. `silence`
watches the traffic instead of the rewards. `scan` runs them over a batch by each experiment's
`clock`, and `watch` groups what they notice into an `incident`, which `wording` puts in a sentence.
Continuous rewards are first turned into counts by their `frame` and `weight`, with `wild` ones
tamed. A `spell` of bad ones pages too.
"""
