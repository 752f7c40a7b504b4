import datetime
import json
import sqlite3
from collections import OrderedDict, deque
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, Flag
from fractions import Fraction
from random import Random
from typing import NamedTuple
from uuid import UUID

import pytest

from polygraph.core.display import changes, show
from polygraph.core.errors import Refusal
from polygraph.core.values import UNDEFINED, canonical, decode, encode

Colour = Enum("Colour", "RED GREEN")
Rights = Flag("Rights", "READ WRITE")


class Point(NamedTuple):
    x: object


@dataclass(slots=True)
class Holder:
    item: object


CLASSES = (Colour, Rights, Point, Holder)
SCALARS = [
    *(None, True, False, 0, 1, 1.0, 0.0, -0.0, 2**53, -(10**30), float("nan"), float("inf"), float("-inf"), 1j),
    *("", "1", "$", "\ud800", "\ud83d\ude00", "\U0001f600", "a\0b", b"", b"\xff", UNDEFINED, range(1, 9, 2)),
    *(Decimal("1.0"), Decimal("1.00"), Fraction(1, 3), UUID(int=1), Colour.RED, Rights.READ | Rights.WRITE, Rights(0)),
    *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 2, fold=1)),
    *(datetime.datetime(2020, 1, 2, tzinfo=datetime.UTC), datetime.time(1), datetime.timedelta(-1, 2, 3)),
]


def generate(random, depth=3):
    if not depth or random.random() < 0.2:
        return random.choice(SCALARS)
    items = [generate(random, depth - 1) for _ in range(random.randrange(3))]
    pairs = list(zip(random.sample(SCALARS, len(items)), items, strict=True))
    makers = [list, tuple, lambda i: deque(i, 5), Point, Holder, lambda _: dict(pairs), lambda _: OrderedDict(pairs)]
    return random.choice([*makers, lambda _: {pairs[0][0]} if pairs else frozenset()])(items)


def test_values_survive_json_and_sql():
    random, database = Random(0), sqlite3.connect(":memory:")
    for value in [*SCALARS, *(generate(random) for _ in range(1000))]:
        (text,) = database.execute("select ?", (canonical(encode(value)),)).fetchone()
        assert repr(decode(json.loads(text), CLASSES)) == repr(value)
        assert canonical(encode(decode(json.loads(text)))) == text
        assert show(json.loads(text))
    database.close()


def test_values_that_code_can_tell_apart_are_encoded_apart():
    assert len({canonical(encode(value)) for value in SCALARS}) == len(SCALARS)


def test_plain_json_stays_plain():
    value = {"a": [1, 2.5, None, True, "é"], "b": {}}
    assert canonical(encode(value)) == canonical(value)


def test_an_integer_too_long_to_print_survives():
    assert decode(encode(-(7**9000))) == -(7**9000)


def test_set_order_does_not_show():
    assert encode({0, 8, 16}) == encode({16, 8, 0})


def test_sharing_and_cycles_survive():
    shared = []
    shared.append(shared)
    first, second = decode(encode([shared, shared]))
    assert first is second is first[0]


def test_addresses_are_scrubbed():
    assert encode(object()) == encode(object()) == {"$": "opaque", "text": "<object object>"}


@pytest.mark.parametrize(
    "encoded", [{"$": "pickle"}, {"$": "int", "value": "x"}, {"$": "set", "items": [[]]}, {"$": []}]
)
def test_a_malformed_value_is_refused(encoded):
    with pytest.raises(Refusal):
        decode(encoded)


def test_changes_name_only_the_parts_that_differ():
    before = encode({"same": 1, "flag": 1, "box": Holder({"k": [1, 2]}), "set": {1, 2}, "order": {"a": 0, "b": 0}})
    after = encode({"same": 1, "flag": True, "box": Holder({"k": [1, 3]}), "set": {2, 3}, "order": {"b": 0, "a": 0}})
    assert changes(before, after) == [
        "flag: 1 -> True",
        "box.item['k'][1]: 2 -> 3",
        "set gains 3",
        "set loses 1",
        "order: {'a': 0, 'b': 0} -> {'b': 0, 'a': 0}",
    ]
