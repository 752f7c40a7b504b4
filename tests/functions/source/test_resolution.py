def test_python_names_follow_lexical_scope(calls):
    source = """
        import json
        def f(): pass
        def len(x): pass
        def shadowed(f): f()
        def looped(fs): return [f() for f in fs]
        def nested():
            def f(): pass
            f()
        def plain(fs):
            [0 for f in fs]
            f(); len(fs); print(); json.dumps(1); missing(); "a".upper()
        class A:
            def f(self): f()
        @f
        def decorated(): pass
    """
    assert calls({"a.py": source}) == {
        "shadowed: f": "unresolved",
        "looped: f": "unresolved",
        "nested: f": "a.py::nested.f",
        "plain: f": "a.py::f",
        "plain: len": "a.py::len",
        "plain: print": "builtin",
        "plain: json.dumps": "external",
        "plain: missing": "unresolved",
        'plain: "a".upper': "builtin",
        "A.f: f": "a.py::f",
        ": f": "a.py::f",
    }


def test_python_imports_are_followed_through_packages(calls):
    found = calls(
        {
            "src/shop/__init__.py": "from .tax import rate as vat\nfrom .text import *\nfrom . import tax",
            "src/shop/tax.py": "def rate(): pass",
            "src/shop/text.py": "__all__ = ['trim']\nfrom shop import *\ndef trim(): pass\ndef unlisted(): pass",
            "src/shop/loose/deep.py": "from ..tax import rate as again",
            "tests/test_shop.py": """
                import shop.tax, shop.loose.deep as deep
                from shop import vat as v
                from shop import *
                v(); shop.tax.rate(); deep.again(); trim(); unlisted(); shop.absent()
            """,
        }
    )
    assert found == {
        **dict.fromkeys([": v", ": shop.tax.rate", ": deep.again"], "src/shop/tax.py::rate"),
        ": trim": "src/shop/text.py::trim",
        **dict.fromkeys([": unlisted", ": shop.absent"], "unresolved"),
    }


def test_python_methods_follow_inheritance(calls):
    source = """
        import unittest
        class Base:
            def save(self): pass
            def load(self): pass
        class Left(Base): pass
        class Right(Base):
            def save(self): super().save()
        class Both(Left, Right):
            def run(this): this.save(); this.load(); this.absent()
            @classmethod
            def make(cls): return cls()
        class Case(unittest.TestCase):
            def test(self): self.assertTrue(1)
    """
    assert calls({"a.py": source}) == {
        "Right.save: super": "builtin",
        "Right.save: super().save": "a.py::Base.save",
        "Both.run: this.save": "a.py::Right.save",
        "Both.run: this.load": "a.py::Base.load",
        "Both.run: this.absent": "unresolved",
        "Both: classmethod": "builtin",
        "Both.make: cls": "a.py::Both",
        "Case.test: self.assertTrue": "external",
    }


def test_python_objects_are_known_by_constructor_or_annotation(calls):
    source = """
        from typing import Any, Optional
        class Cart:
            def add(self): pass
            def __enter__(self): return self
        class Bag:
            def __init__(self): self.cart = Cart()
            def add(self): pass
            @property
            def inner(self) -> "Cart": ...
        def make(): return Cart()
        def known(a: Cart, b: Optional["Cart"], c: Cart | None):
            d = None
            d = Cart()
            with Cart() as e:
                a.add(); b.add(); c.add(); d.add(); e.add(); make().add(); Bag().cart.add(); Bag().inner.add()
        def unknown(a, b: Cart | Bag, c: Any, d: list[Cart] | Bag):
            e = Cart()
            e = Bag()
            a.add(); b.add(); c.add(); d.add(); e.add()
    """
    found = {call: target for call, target in calls({"a.py": source}).items() if call.endswith(".add")}
    assert [target for call, target in found.items() if call.startswith("known")] == ["a.py::Cart.add"] * 8
    assert [target for call, target in found.items() if call.startswith("unknown")] == ["unresolved"] * 5


def test_cycles_and_deep_nesting_end(calls):
    deep = "class A(B): pass\nclass B(A): pass\nx = y\ny = x\ndef f(): return f()\nA().m(); x(); f().g()\n"
    found = calls({"b.py": "from a import z", "a.py": f"from b import z\nz()\n{deep}n = f(){' + 1' * 3000}"})
    assert {found[call] for call in (": z", ": A().m", ": x", ": f().g")} == {"unresolved"}


def test_es_imports_are_followed_through_index_files_and_aliases(calls):
    found = calls(
        {
            "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"],}} // why\n}',
            "src/lib/tax.ts": "export function rate() {}\nexport default function main() {}\nfunction own() {}",
            "src/lib/index.ts": "export * from './tax'; export { default as go } from './tax.js'",
            "src/app.tsx": """
                import first, { own } from "./lib/tax";
                import { rate as r, go } from "./lib";
                import * as all from "@/lib";
                import { readFile } from "node:fs";
                function View() {}
                first(); go(); r(); all.rate(); own(); readFile(); Math.max(1); <div><View /></div>;
            """,
        }
    )
    assert found == {
        **dict.fromkeys([": first", ": go"], "src/lib/tax.ts::main"),
        **dict.fromkeys([": r", ": all.rate"], "src/lib/tax.ts::rate"),
        ": own": "unresolved",
        ": readFile": "external",
        ": Math.max": "builtin",
        ": View": "src/app.tsx::View",
    }


def test_commonjs_exports_and_prototypes_are_followed(calls):
    found = calls(
        {
            "package.json": '{"name": "shop", "main": "lib/main.js"}',
            "lib/main.js": "function a() {}\nmodule.exports = { a, b() {}, ...require('./more') }",
            "lib/more.js": "exports.c = () => 1",
            "lib/queue.js": "module.exports = Queue\nfunction Queue() {}\nQueue.prototype.push = function () {}",
            "test/a.js": """
                const { a, b: renamed } = require('..'), shop = require('shop'), Q = require('../lib/queue');
                a(); renamed.call(null); shop.c(); new Q().push();
            """,
        }
    )
    assert found == {
        ": require": "builtin",
        ": a": "lib/main.js::a",
        ": renamed.call": "lib/main.js::b",
        ": shop.c": "lib/more.js::c",
        ": Q": "lib/queue.js::Queue",
        ": new Q().push": "lib/queue.js::Queue.push",
    }


def test_this_and_blocks_follow_javascripts_rules(calls):
    source = """
        class Store { put() {} }
        class Base { save() {} }
        class Cart extends Base {
            constructor(private store: Store | null) { super() }
            arrow() { return () => this.save() }
            plain() { return function () { this.save() } }
            save() { super.save(); this.store?.put() }
        }
        function inside() { { const hoisted = 1; hoisted() } }
        function outside(cart: Cart) { { let hoisted } hoisted(); cart.arrow() }
        function hoisted() {}
    """
    assert calls({"a.ts": source}) == {
        "Cart.constructor: super": "a.ts::Base",
        "Cart.arrow: this.save": "a.ts::Cart.save",
        "Cart.plain: this.save": "unresolved",
        "Cart.save: super.save": "a.ts::Base.save",
        "Cart.save: this.store?.put": "a.ts::Store.put",
        "inside: hoisted": "builtin",
        "outside: hoisted": "a.ts::hoisted",
        "outside: cart.arrow": "a.ts::Cart.arrow",
    }
