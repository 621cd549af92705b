"""The `[fields]` section: where the user's events hold each field, and which of them count."""

from typing import Literal, NamedTuple, TypeAlias, TypeVar

from streams.config.section import Section, Text
from streams.names import TRUTHS, folded, spelled

Role: TypeAlias = Literal[
    "experiment", "arm", "reward", "trials", "time", "propensity", "point", "id"
]
Meaning: TypeAlias = Literal["success", "failure", "pending", "skip"]
_Value: TypeAlias = str | int | float | bool
_Item = TypeVar("_Item")

USUAL: dict[Role, str] = {
    "experiment": "experiment",
    "arm": "arm",
    "reward": "reward",
    "trials": "trials",
    "time": "timestamp",
    "propensity": "propensity",
    "point": "point",
    "id": "decision_id",
}
MEANINGS: tuple[Meaning, ...] = ("success", "failure", "pending", "skip")
KEY, TOPIC, HEADER = "@key", "@topic", "@header."  # the fields of a Kafka record itself
MAX_STEPS = 32  # in the name of a field


class Condition(NamedTuple):
    """An event meets it if the field has one of the values, or with `negated` none of them."""

    field: str
    negated: bool
    values: list[str]


class Fields(Section, frozen=True):
    """A dot reaches into an object, a list or JSON text: `attempts.0.route`."""

    # None stands for the usual name, which the events need not have.
    experiment: Text | tuple[Text, ...] | None = None
    arm: Text | tuple[Text, ...] | None = None
    reward: Text | None = None
    trials: Text | None = None
    time: Text | None = None
    propensity: Text | None = None
    point: Text | None = None
    id: str | None = None  # the empty name reads none
    single_arm: bool = False
    each: Text | None = None
    where: Text | tuple[Text, ...] = ()
    success: _Value | tuple[_Value, ...] = ()
    failure: _Value | tuple[_Value, ...] = ()
    pending: _Value | tuple[_Value, ...] = ()
    skip: _Value | tuple[_Value, ...] = ()

    def __post_init__(self) -> None:
        for name in self.names:
            if name.count(".") >= MAX_STEPS:
                raise ValueError(f"the field {name!r} has more than {MAX_STEPS} parts")
        listed: dict[str | bool, Meaning] = {}
        for meaning in MEANINGS:
            for value in self.values(meaning):
                name = folded(value).lower()
                other = listed.setdefault(TRUTHS.get(name, name), meaning)
                if other != meaning:
                    raise ValueError(f"{value!r} is in both `{other}` and `{meaning}`")

    @property
    def roles(self) -> dict[Role, tuple[str, ...]]:
        """The fields that are read for each role. Only a name can be made of several."""
        return {
            role: _several(getattr(self, role) or usual)
            for role, usual in USUAL.items()
            if getattr(self, role) != "" and not (role == "arm" and self.single_arm)
        }

    @property
    def conditions(self) -> list[Condition]:
        """All must be met. Several `=` on one field are alternatives."""
        values: dict[tuple[str, bool], list[str]] = {}
        for text in _several(self.where):
            left, equals, value = text.partition("=")
            field = left.removesuffix("!").strip()
            if not (field and equals) or value.startswith("=") or field[-1] in "<>":
                raise ValueError(f"`where` takes FIELD=VALUE or FIELD!=VALUE, not {text!r}")
            values.setdefault((field, left.endswith("!")), []).append(value.strip())
        return [Condition(*key, listed) for key, listed in values.items()]

    def values(self, meaning: Meaning) -> list[str]:
        """The values of the reward field that mean this. The empty one stands for no value."""
        return [spelled(value) for value in _several(getattr(self, meaning))]

    @property
    def names(self) -> list[str]:
        """Every field of an event that is read, once."""
        names = [name for names in self.roles.values() for name in names]
        return list(dict.fromkeys(names + [condition.field for condition in self.conditions]))

    @property
    def expected(self) -> dict[str, str]:
        """The fields that are required or that the user has named, each with its flag."""
        flags = {condition.field: "--where" for condition in self.conditions}
        for role, names in self.roles.items():
            if role in ("arm", "reward") or getattr(self, role):
                flags |= dict.fromkeys(names, f"--{role}")
        return {name: flags[name] for name in self.names if name in flags}

    @property
    def metadata(self) -> list[str]:
        """The parts of a Kafka record that are read, besides its value."""
        parts = [KEY if name.startswith(f"{KEY}.") else name for name in self.names]
        return [p for p in dict.fromkeys(parts) if p in (KEY, TOPIC) or p.startswith(HEADER)]


def _several(value: _Item | tuple[_Item, ...]) -> tuple[_Item, ...]:
    return value if isinstance(value, tuple) else (value,)
