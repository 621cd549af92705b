"""Outcomes as they really come: late, twice or never.

How late an outcome comes depends on what it is: timeouts and "no click" come last. Counted as they
arrive, each shift of traffic would look like a change, and cause another shift. So outcomes are
joined to their decisions, and *settle* in the order of those.
"""
