import os

import pytest

from polygraph.core.evidence import CallWitness
from polygraph.execution.sandbox import Sandbox, strongest_level
from polygraph.functions.languages.contract import Conditions, Setup, Target
from polygraph.functions.languages.javascript import JavaScript, witness

LANGUAGE = JavaScript()
BOX = {"$": "call", "class": "Box", "args": {"size": 1}, "then": [["grow", {}]]}
CLASS = "class Box { constructor(size) { this.size = size; } grow() { this.size += BUG ? 2 : 1; } }"


@pytest.fixture
def stands(files, node):
    """Asserts that a witness fails while `BUG` is true, and passes once it is false. Gives its code."""

    def stands(sources, name, kind, arguments, post=(), **more):
        function = LANGUAGE.describe(Target(name, file=files(sources)), None)
        code = LANGUAGE.witness_code(function, Conditions(post=post), kind, CallWitness(arguments=arguments, **more))
        for bug in ("true", "false"):
            files({file: source.replace("BUG", bug) for file, source in sources.items()})
            done = node(code)
            assert bool(done.returncode) == (bug == "true"), code + done.stderr
        return code

    return stands


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("file", "name", "source"),
    [
        ("a #1.mjs", "f", "export const f = (x) => BUG && x.a;"),
        ("a.js", "f", "export function f(x) { return BUG && x.a; }"),
        ("a.mjs", "f", "import 'node:fs'; function* f(x) { yield BUG && x.a; }"),
        ("a.mjs", "default", "export default async (x) => BUG && x.a;"),
        ("a.cjs", "f", "module.exports = { f(x) { return BUG && x.a; } };"),
        ("a.js", "f", "require('node:fs'); function f(x) { return BUG && x.a; }"),
        ("a b/c.ts", "f", "enum E { A }; import.meta.url.length; function f(x: any) { return BUG && x[E.A]; }"),
        ("a.ts", "default", "export default (x: any) => BUG && x.a;"),
        ("a.cts", "f", "require('node:fs'); module.exports = { f: (x: any) => BUG && x.a };"),
    ],
)
def test_a_crash_is_shown_however_the_function_is_reached(stands, file, name, source):
    stands({file: source}, name, "crash", {"x": None})


def test_an_exported_function_is_simply_imported_and_called(stands):
    code = stands({"a.mjs": "export const f = (x, y, z) => BUG && x.a;"}, "f", "crash", {"z": ['"\u2028', 1.0]})
    assert code == 'import { f } from "./a.mjs";\n\nawait f(undefined, undefined, ["\\"\\u2028", 1]);\n'


def test_the_other_kinds_are_shown(stands, monkeypatch):
    stands({"a.mjs": "export const f = () => ({ a: [new Date(BUG ? NaN : 0)] });"}, "f", "nan", {})
    stands({"a.mjs": "const all = []; export const f = () => (BUG && all.push(1), all);"}, "f", "determinism", {})
    post = ("self.size === before.size + STEP",)
    stands({"a.cjs": f"const STEP = 1; {CLASS}"}, "Box.grow", "postcondition", {"self": BOX}, post, condition=post[0])
    monkeypatch.setattr(witness, "_HANG_SECONDS", 1)
    stands({"a.mjs": "export function f() { while (BUG); }"}, "f", "timeout", {})


def test_a_class_from_another_file_is_imported(stands):
    main = "import type { Box } from './box'; export const f = (box: Box, { gap = 1 } = {}) => box.size + gap;"
    stands({"a.ts": main, "box.ts": f"export {CLASS}"}, "f", "postcondition", {"box": BOX}, ("result === 2 + gap",))


def test_values_are_shown_as_code_that_builds_them(start, node):
    driver = start({"a.mjs": "import { inspect } from 'node:util'; export const f = (x) => inspect(x);"}).load("f")
    value = [
        *({"$": "float", "value": "-0.0"}, {"$": "bigint", "value": "7"}, {"$": "str", "points": [0xDC00]}, 1e300),
        *({"$": "datetime", "value": "2024-02-29 09:30:00"}, {"$": "bytes", "hex": "ff"}, {"__proto__": 1, "a b": 2}),
        *(
            {"$": "map", "items": [[{"$": "undefined"}, {"$": "set", "items": ["\0"]}]]},
            {"$": "dict", "items": [[1, 2]]},
        ),
    ]
    done = node(f"import {{ f }} from './a.mjs'; process.stdout.write(f({LANGUAGE.show(driver.function, value)}));")
    assert done.stdout == driver.one({"x": value})["result"]


@pytest.mark.parametrize("suffix", ["mjs", "ts"])
def test_the_projects_tests_see_the_given_sources(files, tmp_path, suffix):
    source = "export const double = (n) => n * 2;\n"
    tests = f"""
        import assert from "node:assert";
        import {{ describe, it }} from "node:test";
        import {{ double }} from "../src/double.{suffix}";
        describe("double", () => {{
          it("keeps zero", () => assert.equal(double(0), 0));
          it("doubles", () => assert.equal(double(3), 6));
        }});
    """
    test = f"test/double.test.{suffix}"
    file = files({f"src/double.{suffix}": source, test: tests, "test/broken.mjs": "import 'absent';"})
    function = LANGUAGE.describe(Target("double", file=file), None)
    setup = Setup(dict(os.environ), Sandbox(strongest_level()), 2**30)
    run = LANGUAGE.run_tests(function, [tmp_path / test], {str(file): source.replace("2", "3")}, setup, 60)
    assert run.outcomes == {f"{test}::double keeps zero": True, f"{test}::double doubles": False, test: True}
    assert file.read_text() == source
    run = LANGUAGE.run_tests(function, [tmp_path / "test/broken.mjs"], {}, setup, 60)
    assert not run.outcomes
    assert "absent" in run.problem
