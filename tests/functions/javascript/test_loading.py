import os

import pytest

from polygraph.core.errors import Refusal
from polygraph.execution.javascript import find_esbuild, find_node
from polygraph.functions.languages.javascript import JavaScript


def test_commonjs_functions_are_reached_however_they_are_written(start):
    driver = start(
        {
            "a shop/é.js": """
                #!/usr/bin/env node
                const { twice } = require("./lib");
                const { rate } = require("./rates.json");
                function hidden(n) { return twice(n) + rate; }
                const arrow = n => n + 1;
                function Counter(start) { this.count = start; }
                Counter.prototype.next = function () { return ++this.count; };
                module.exports = { base: 10, method(n) { return this.base + n; }, Counter };
                module.exports.later = async (n) => n * 3; // no final newline""",
            "a shop/lib/index.js": "exports.twice = (n) => n * 2;",
            "a shop/rates.json": '{"rate": 100}',
        }
    )
    results = {name: driver.load(name).one({"n": 2})["result"] for name in ("hidden", "arrow", "method", "later")}
    assert results == {"hidden": 104, "arrow": 3, "method": 12, "later": 6}
    counter = {"$": "call", "class": "Counter", "args": {"start": 5}, "then": [["next", {}]]}
    assert driver.load("Counter.next").one({"self": counter})["result"] == 7
    assert JavaScript().functions(driver.file) == ["Counter.next", "method", "later"]


def test_es_modules_load_with_packages_and_top_level_await(start):
    driver = start(
        {
            "main.js": """
                import { basename } from "node:path";
                import pad from "pad";
                import { unit } from "./unit.js";
                const ready = await new Promise((resolve) => setTimeout(resolve, 60000, "!"));
                export default function (n) { return pad(n) + unit + ready + basename(import.meta.url); }
                function* count(n) { for (let i = 0; ; i++) yield i * n; }
                export class Money { static of(n) { return this.name + n; } }
                export const lazy = async (n) => (await import("./unit.js")).unit + n;
            """,
            "unit.js": 'export const unit = "kg";',
            "node_modules/pad/index.js": 'module.exports = (n) => "0" + n;',
        }
    )
    assert driver.load("default").one({"n": 2})["result"] == "02kg!main.js"
    assert driver.load("count").one({"n": 2})["result"] == list(range(0, 2000, 2))
    assert driver.load("Money.of").one({"n": 2})["result"] == "Money2"
    assert driver.load("lazy").one({"n": 2})["result"] == "kg2"


def test_typescript_is_built_and_its_lines_are_mapped_back(start, tmp_path):
    driver = start(
        {
            "src/main.ts": """
                import { Size, Shape, first } from "@lib/index";
                import { Box } from "./box.js";

                interface Unused {
                  a: number;
                }
                const here: string = await Promise.resolve(import.meta.url);
                function pick(shape: Shape, box?: Box): string {
                  return first(shape.tags).trim() + Size.Large + box?.width + here.slice(-7);
                }
            """,
            "src/lib/index.ts": 'export { Size, Shape, first } from "./shapes";',
            "src/lib/shapes.ts": """
                export enum Size { Small, Large }
                export type Shape = { tags: string[] };

                export const first = <T,>(items: T[]): T => (items[0] as any).valueOf();
            """,
            "src/box.ts": "export class Box { constructor(readonly width: number) {} }",
            "tsconfig.json": '{"compilerOptions": {"paths": {"@lib/*": ["./src/lib/*"],}}} // a comment',
        }
    )
    box = {"$": "call", "class": "Box", "args": {"width": 7}, "then": []}
    for traced in (True, False):
        driver.load("pick", traced=traced)
        assert driver.one({"shape": {"tags": [" a "]}, "box": box})["result"] == "a17main.ts"
        failure = driver.one({"shape": {"tags": []}})["failure"]
        assert failure["frames"] == [[str(driver.file), 9], [str(tmp_path / "src/lib/shapes.ts"), 4]]


def test_jsx_is_built(start):
    source = """
        /** @jsx h */
        const h = (tag: string, _: unknown, ...children: unknown[]) => [tag, ...children];
        export const Label = ({ n }: { n: number }) => <b>{n > 1 && "many"}</b>;
    """
    driver = start({"label.tsx": source}).load("Label", post=["result[1] === (n > 1 && 'many')"])
    assert driver.one({"options": {"n": 2}})["result"] == ["b", "many"]


@pytest.mark.parametrize("suffix", ["mjs", "cjs", "ts"])
def test_each_load_has_fresh_state_and_the_given_sources(start, tmp_path, suffix):
    imports, exports = ("import { next } from './count.mjs';", "export const next =")
    if suffix == "cjs":
        imports, exports = "const { next } = require('./count.cjs');", "exports.next ="
    helper = tmp_path / ("count.cjs" if suffix == "cjs" else "count.mjs")
    source = f"let n = 0; {exports} () => ++n;"
    driver = start({f"main.{suffix}": imports + "function f() { return next(); }", helper.name: source})
    assert [driver.load("f").one()["result"], driver.one()["result"], driver.load("f").one()["result"]] == [1, 2, 1]
    assert driver.load("f", sources={str(helper): source.replace("0", "40")}).one()["result"] == 41
    assert helper.read_text() == source


def test_a_byte_order_mark_and_crlf_change_nothing(start):
    driver = start({"main.js": ""})
    driver.file.write_bytes("\ufeff// 日本語\r\nfunction f(x) {\r\n  return x > 1 ? x.a.b : 'é';\r\n}\r\n".encode())
    assert driver.load("f").one({"x": 0})["result"] == "é"
    assert driver.one({"x": 2})["failure"]["frames"] == [[str(driver.file), 3]]


@pytest.mark.parametrize("name", ["main.js", "main.mjs", "main.ts"])
def test_what_cannot_be_loaded_is_refused_and_the_worker_lives(start, name):
    good = "function total(count) { return count; }\n"
    driver = start({name: good})

    def refusal(source=good, function="total", **conditions):
        with pytest.raises(Refusal) as caught:
            driver.load(function, sources={str(driver.file): source}, **conditions)
        return caught.value

    error = refusal(good + "\nlet x = ;", post=["result"])
    assert (error.slug, error.file, error.line) == ("syntax-error", name, 3)
    error = refusal(good + "throw new RangeError('no config');")
    assert (error.slug, error.line) == ("import-error", 2)
    assert "RangeError: no config" in error.message
    assert "absent" in refusal(good + ("require('absent');" if name == "main.js" else "import 'absent';")).message
    assert refusal(function="totl").parts[::2][:2] == ("unknown-function", "Did you mean `total`?")
    assert refusal(pre=["cuont > 0"]).parts[::2][:2] == ("bad-condition", "Did you mean `count`?")
    for condition in ("count >", "count and 1", "result > 0", "count = 1", "1); (2", ""):
        assert refusal(pre=[condition]).slug == "bad-condition"
    assert driver.load("total").one({"count": 1})["result"] == 1


def test_a_missing_or_old_node_is_refused(tmp_path):
    with pytest.raises(Refusal, match="no `node`"):
        find_node({"PATH": str(tmp_path)})
    (tmp_path / "node").write_text("#!/bin/sh\necho v18.19.0\n")
    (tmp_path / "node").chmod(0o755)
    with pytest.raises(Refusal, match=r"v18\.19\.0, which is too old"):
        find_node({"PATH": str(tmp_path)})


def test_offline_only_typescript_is_refused(start, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
    monkeypatch.setenv("npm_config_offline", "true")
    assert start({"plain.js": "const f = () => 1;"}).load("f").one()["result"] == 1
    with pytest.raises(Refusal) as caught:
        start({"typed.ts": "const f = () => 1;"})
    assert caught.value.slug == "no-esbuild"
    assert not os.listdir(tmp_path / "cache/polygraph")


def test_the_projects_own_esbuild_comes_first(files, tmp_path):
    file = files({"src/a.ts": "", "node_modules/esbuild/package.json": '{"version": "0.21.5"}'})
    assert find_esbuild(file) == tmp_path / "node_modules/esbuild"


@pytest.mark.parametrize("suffix", ["mjs", "ts"])
def test_modules_may_share_imports_and_form_cycles(start, suffix):
    sources = {
        "main": "import { a } from './a'; import { b } from './b'; export const f = () => a() + b();",
        "a": "import { n } from './shared'; import { b } from './b'; export const a = () => n + b();",
        "b": "import { n } from './shared'; import './a'; import './main'; export function b() { return n; }",
        "shared": """
            import { createRequire } from "node:module";
            const require = createRequire(import.meta.url);
            export const n = require("./n.json");
        """,
    }
    driver = start({f"{name}.{suffix}": source for name, source in sources.items()} | {"n.json": "5"})
    assert driver.load("f").one()["result"] == 15


def test_a_file_of_declarations_gives_types_and_is_not_run(start):
    main = "import { Size } from './types'; function f(size: Size) { const big: typeof Size = size; return big; }"
    driver = start({"main.ts": main, "types.d.ts": "export type Size = 1 | 2;"}).load("f")
    assert driver.function.signature.parameters[0].type == {"type": "const", "values": [1, 2]}
    assert driver.one({"size": 2})["result"] == 2


def test_a_timer_that_a_call_left_does_not_spoil_the_next_load(start):
    driver = start({"main.ts": "function f() { setTimeout(() => { throw 0; }); return 1; }"})
    assert [driver.load("f").one()["result"] for _ in range(2)] == [1, 1]
