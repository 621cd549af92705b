"""The `[fields]` section: what the user's events call each field."""

from streams.config.section import Section, Text


class Fields(Section, frozen=True):
    """A dot reaches into a nested object: `payment.gateway`."""

    experiment: Text = "experiment"
    arm: Text = "arm"
    reward: Text = "reward"
    trials: Text = "trials"
    time: Text = "timestamp"
    propensity: Text = "propensity"
    point: Text = "point"
    single_arm: bool = False
