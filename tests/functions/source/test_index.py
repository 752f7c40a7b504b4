import random
from pathlib import Path

import pytest

from polygraph.functions.source.index import Index
from polygraph.functions.source.syntax import text

SHOP = {
    "shop/__init__.py": "from .tax import rate as vat",
    "shop/tax.py": "def rate(x): pass\nclass Cart:\n    def __init__(self, n): pass\n    def add(self): pass\n",
    "shop/bill.py": "from shop import vat\ndef bill(): return vat(1)\n",
    "shop/other.py": "def rate(x): pass\nrate(0)\n",
    "shop/big.py": "from .tax import Cart\nclass Big(Cart): pass\nCart(1)\n",
    "tests/test_direct.py": "from shop.tax import rate as r\ndef test(): r(2)\n".encode("utf-16"),
    "tests/test_bill.py": "from shop.bill import bill\ndef test(): bill()\n",
    "tests/test_passed.py": "from shop import tax\ndef test(): map(tax.rate, [])\n",
    "tests/test_other.py": "from shop.other import rate\nfrom shop.big import Big\ndef test(): rate(3), Big(2)\n",
}
TAX = Path("shop/tax.py")


def written(found):
    return sorted(text(node) for _, node in found)


def test_calls_are_found_under_any_name_and_namesakes_are_not(project):
    index = Index(project(SHOP))
    assert written(index.calls_to(TAX, "rate")) == ["r(2)", "vat(1)"]
    assert written(index.calls_to(TAX, "Cart")) == ["Cart(1)"]
    assert written(index.calls_to(TAX, "Cart.__init__")) == ["Big(2)", "Cart(1)"]
    assert index.calls_to(TAX, "absent") == index.calls_to(Path("absent.py"), "rate") == []


def test_a_default_export_is_found_by_its_file(project):
    files = {"a/split-bill.js": "export default (n) => n", "b.js": "import cut from './a/split-bill.js'\ncut(3)"}
    assert written(Index(project(files)).calls_to(Path("a/split-bill.js"), "default")) == ["cut(3)"]


def test_only_files_that_mention_the_name_are_parsed_and_no_more_than_the_limit(project):
    users = {f"use{n}.py": f"from lib import f\nf({n})" for n in range(10)}
    index = Index(project({"lib.py": "def f(n): pass", **users, **{f"x{n}.py": f"off({n})" for n in range(10)}}))
    assert len(index.calls_to(Path("lib.py"), "f", limit_files=4)) == 3
    assert index.library.parsed == 4
    assert len(index.calls_to(Path("lib.py"), "f")) == 10
    assert index.library.parsed == 11


def test_tests_are_reached_by_calls_or_by_import_and_mention(project):
    found = Index(project(SHOP)).tests_reaching(TAX, "rate")
    assert [path.name for path in found] == ["test_bill.py", "test_direct.py", "test_passed.py"]


def test_tests_are_reached_through_fixtures(project):
    tests = {
        "tests/conftest.py": "from shop.tax import Cart\ndef cart(): return Cart(1)",
        "tests/test_cart.py": "def test(cart): cart.add()",
        "tests/test_none.py": "def test(): pass",
    }
    index = Index(project({"shop/tax.py": SHOP["shop/tax.py"], **tests}))
    for name in ("Cart.add", "Cart.__init__"):
        assert [path.name for path in index.tests_reaching(TAX, name)] == ["test_cart.py"]


def test_an_update_reparses_one_file_from_its_old_tree(project):
    index = Index(project(SHOP))
    before, parsed = index.calls_to(TAX, "rate"), index.library.parsed
    index.update(Path("shop/bill.py"), "from shop import vat\r\ndef bill(): return 'é', vat(7)\r\n")
    assert written(index.calls_to(TAX, "rate")) == ["r(2)", "vat(7)"]
    assert (index.library.parsed, index.library.edited) == (parsed + 1, 1)
    assert written(before) == ["r(2)", "vat(1)"]
    Path("shop/bill.py").rename("shop/moved.py")
    for name in ("bill", "moved"):
        index.update(Path(f"shop/{name}.py"))
    assert sorted(path.name for path, _ in index.calls_to(TAX, "rate")) == ["moved.py", "test_direct.py"]


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("a.py", "class C#:\n    def m(self, é='ü'):\n        return f#([1, 2])\n\ndef f#(x):\n    C#().m()\n"),
        ("a.ts", "class C# {\n  m(é = 'ü') {\n    return f#([1, 2]);\n  }\n}\nconst f# = (x: C#) => x.m();\n"),
    ],
    ids=["python", "typescript"],
)
def test_any_run_of_edits_gives_the_facts_of_a_fresh_parse(project, name, unit):
    root, chance = project({}), random.Random(0)
    index, file = Index(root), root / name
    sound = "".join(unit.replace("#", str(n)) for n in range(3))
    for _ in range(60):
        at = chance.randrange(len(sound))
        source = sound[:at] + chance.choice(["", "(", "\n", "é", "'", "}"]) + sound[at + chance.randrange(9) :]
        for each in (index, fresh := Index(root)):
            each.update(file, source)
        assert index.library.facts(file) == fresh.library.facts(file), source
    assert index.library.edited > 50
