"""Incidents: the few of the many changes that a person should hear of.

`scan` is the compiled pass over a batch. It keeps each experiment's `clock`, judges each arm's
`level` against a `bar` set from its `history`, and watches the `pool` of all arms. Now and then a
`sweep` looks at every arm's `traffic`. `watch` groups what they notice into an `incident`, which
`wording` puts in a sentence.
"""
