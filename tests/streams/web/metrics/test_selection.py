import random

from streams.web.metrics.selection import quotas


def test_everything_is_shown_while_there_is_room():
    assert quotas({"a": 3, "b": 7}, (), 10) == {"a": 3, "b": 7}
    assert quotas({}, (), 10) == {}


def test_a_flood_gets_only_what_the_others_leave():
    assert quotas({"flood": 10**5, "a": 3, "b": 40}, (), 100) == {"flood": 57, "a": 3, "b": 40}


def test_of_very_many_experiments_the_listed_and_the_oldest_are_shown_whole():
    chosen = quotas({str(n): 4 for n in range(25_000)}, {"24999": None}, 2000)
    assert len(chosen) == 2000
    whole = [name for name, arms in chosen.items() if arms]
    assert whole == ["24999", *map(str, range(499))]
    assert {chosen[name] for name in whole} == {4}


def test_the_cap_holds_and_most_of_it_is_used():
    draw = random.Random(0)
    for _ in range(300):
        sizes = {str(n): int(draw.paretovariate(0.6)) for n in range(draw.randint(1, 60))}
        room = draw.randint(1, 500)
        chosen = quotas(sizes, (), room)
        assert all(0 <= arms <= sizes[name] for name, arms in chosen.items())
        assert min(room // 2, sum(sizes.values())) <= sum(chosen.values()) <= room
