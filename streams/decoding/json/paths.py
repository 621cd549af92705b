"""The wanted fields as a graph that the scanner walks.

A node is the start of a name, such as `a.b` of `a.b.c`. A key or an index leads from one node to
another. Since a key may itself hold dots, `a` leads to `a.b.c` by the key `b.c` too.
"""

from collections.abc import Iterable

import numpy as np

from detector.compiled import Ints, inline, kernel
from streams.decoding.hash_table import HashTable, look_up
from streams.decoding.text import PADDING, Text, digest, mix, text_of

NOWHERE, ROOT = 0, 1
# What the scanner does at a node, as bits. An unchecked list is only skipped, so that a fault in
# one of its items can cost that item alone.
WANTED, LEADS_ON, UNCHECKED = 1, 2, 4


class Paths:
    def __init__(self, names: Iterable[str], unchecked: str | None) -> None:
        uses: dict[tuple[str, ...], int] = {(): LEADS_ON}
        for name in names:
            keys = tuple(name.split("."))
            for length in range(1, len(keys) + 1):
                use = LEADS_ON if length < len(keys) else WANTED | UNCHECKED * (name == unchecked)
                uses[keys[:length]] = uses.get(keys[:length], 0) | use
        nodes = {keys: node for node, keys in enumerate(uses, ROOT)}
        steps = {}
        for keys, node in nodes.items():
            for length in range(len(keys)):
                parent, key = nodes[keys[:length]], ".".join(keys[length:])
                steps[_key_hash(key.encode(errors="surrogatepass") + PADDING, parent)] = node
                if key.isdecimal() and len(key) < 10:
                    steps[_index_hash(parent, int(key))] = node
        table = HashTable()
        table.add(np.array(list(steps)), np.array(list(steps.values())))
        self.steps = table.slots
        self.uses = np.array([0, *uses.values()])  # by node, as are the names
        self.names = ["", *map(".".join, uses)]


@inline
def by_key(steps: Ints, parent: int, text: Text, start: int, end: int) -> int:
    return max(look_up(steps, digest(text, start, end, parent, False)), NOWHERE)


@inline
def by_index(steps: Ints, parent: int, index: int) -> int:
    return max(look_up(steps, _index_hash(parent, index)), NOWHERE)


@kernel
def _key_hash(key: bytes, parent: int) -> int:
    return digest(text_of(key), 0, len(key) - len(PADDING), parent, False)


@inline
def _index_hash(parent: int, index: int) -> int:
    return mix(mix(0, ~parent), index)
