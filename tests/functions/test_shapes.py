import json
from itertools import islice

import pytest

from polygraph.core.values import canonical
from polygraph.functions.inputs.build import Builder
from polygraph.functions.inputs.shape import MISFIT, Dice, parts_of, replaced
from polygraph.functions.languages.contract import Function, Signature, Target

TEXT, SMALL = {"type": "str"}, {"type": "int", "min": -3, "max": 40}
TYPES = [
    *({"type": name} for name in ("int", "float", "decimal", "number", "bigint", "bytes", "date", "time", "datetime")),
    *({"type": name} for name in ("timedelta", "uuid", "fraction", "complex", "bool")),
    {"type": "int", "above": 2.5, "below": 10**30, "multiple": 6},
    {"type": "float", "above": 0, "max": 1},
    {"type": "decimal", "min": 0.1, "max": 99.99, "places": 2},
    {"type": "str", "min_len": 2, "max_len": 5},
    {"type": "bytes", "max_len": 3},
    {"type": "str", "pattern": r"^[a-f]{2}-\d+$"},
    {"type": "set", "of": SMALL, "min_len": 2, "max_len": 4},
    {"type": "list", "of": {"type": "union", "of": [TEXT, {"type": "const", "values": [None]}]}},
    {"type": "dict", "key": TEXT, "of": {"type": "fixed", "items": [SMALL, TEXT]}},
    {"type": "record", "fields": {"hex": SMALL, "args": {"type": "list", "of": TEXT}}, "optional": ["args"]},
]


@pytest.mark.parametrize("described", TYPES, ids=lambda described: "-".join(map(str, list(described.values())[:1])))
def test_whatever_a_shape_proposes_lies_within_it_and_changes_nothing_in_place(described):
    shape, dice = Builder(Function(Target("f"), Signature()), javascript=False).shape(described), Dice(1)
    dice.learn([7, 0.25, 1e300, "key", {"$": "pattern", "text": "(a|b)+\\d"}, {"$": "int", "value": str(2**70)}])
    values = [*shape.edges(), *(shape.draw(dice) for _ in range(120))]
    before = canonical(values)
    proposed = [*values, *(shape.mutate(value, dice) for value in values)]
    for value in values[::6]:
        for path, inner, item in islice(parts_of(shape, value), 3):
            proposed += [replaced(value, path, each) for each in islice(inner.simpler(item), 10) if not path]
    assert [value for value in proposed if shape.adopt(json.loads(canonical(value))) is MISFIT] == []
    assert canonical(values) == before
