import pytest

from polygraph.execution import board as cells
from polygraph.execution.watchdog import Halt
from polygraph.execution.worker import Limits, WorkerDied

ERRORS = """
    import assert from "node:assert";
    import fs from "node:fs";
    import { make, fail } from "errors";
    class Invalid extends TypeError { constructor() { super("invalid"); } }
    const made = (text) => new RangeError(text);
    const deep = (n) => deep(n + 1) + 1;
    const cases = {
      thrown() { throw new TypeError("no"); },
      subclass() { throw new Invalid(); },
      helper() { throw made("no"); },
      text() { throw "no"; },
      factory() { throw make("no"); },
      rejected: () => Promise.reject(new Error("no")),
      exit() { try { process.exit(3); } catch {} },
      missing: () => fs.readFileSync("absent"),
      nothing: (x) => x.length,
      inMessage(x) { throw new Error(x.lastError); },
      rethrown(x) { try { x.a; } catch (error) { throw error; } },
      builtin: () => new Array(-1),
      json: () => JSON.parse("{"),
      url: () => new URL("x"),
      overflow: () => deep(0),
      asserted: () => assert(false),
      foreign: () => fail(),
      timer: (x) => new Promise(() => setTimeout(() => x.a, 5)),
    };
    export const f = (name) => cases[name]();
"""
PACKAGE = "exports.make = (text) => new Error(text); exports.fail = () => { throw new Error('inside'); };"


@pytest.mark.parametrize(("name", "traced"), [("main.mjs", True), ("main.mjs", False), ("main.ts", True)])
def test_a_deliberate_error_is_no_crash(start, name, traced):
    driver = start({name: ERRORS, "node_modules/errors/index.js": PACKAGE}).load("f", traced=traced)
    for case in ("thrown", "subclass", "helper", "text", "factory", "rejected", "exit", "missing"):
        assert driver.one({"name": case})["status"] == "x", case
    assert driver.one({"name": "subclass"})["why"] == "Invalid: invalid"
    crashes = dict.fromkeys(("nothing", "inMessage", "rethrown", "url", "timer"), "TypeError")
    crashes |= {"builtin": "RangeError", "json": "SyntaxError", "overflow": "RangeError"}
    for case, exception in (crashes | {"asserted": "AssertionError", "foreign": "Error"}).items():
        failure = driver.one({"name": case})["failure"]
        assert (failure["kind"], failure["exception"], failure["foreign"]) == ("crash", exception, case == "foreign")


def test_values_survive_the_round_trip(start):
    driver = start({"main.js": "const same = (x) => x;"}).load("same")
    values = [
        *(None, True, 1.5, "é", [1, [2]], {"__proto__": 1, "a": {}}, {"$": "undefined"}),
        *({"$": "float", "value": "-0.0"}, {"$": "bigint", "value": "-18446744073709551616"}),
        *({"$": "str", "points": [97, 0xD800]}, {"$": "bytes", "hex": "00ff"}, {"$": "bytes", "hex": ""}),
        *({"$": "datetime", "value": "0099-02-28 09:30:00.120000+00:00"}, {"$": "dict", "items": [["$", 1]]}),
        *({"$": "set", "items": [1, 2]}, {"$": "map", "items": [[1, "a"]]}),
    ]
    assert [event["result"] for _, event in driver.run(*({"x": value} for value in values))["events"]] == values


def test_nan_is_found_wherever_it_lies(start):
    source = """
        const loop = { size: 1 }; loop.self = loop;
        const f = (n) => [0 / 0, [{ a: 1 / 0 }], new Map([[1, NaN]]), new Date("x"), "NaN", loop][n];
    """
    answer = start({"main.js": source}).load("f").run(*({"n": n} for n in range(6)))
    assert answer["statuses"] == "ffffrr"
    assert {event["failure"]["kind"] for _, event in answer["events"][:4]} == {"nan"}


def test_hidden_state_differs_but_order_and_randomness_do_not(start):
    source = """
        const WORD = /a/g;
        let flip = false;
        const shared = [];
        const cases = {
          regex: () => WORD.test("a"),
          shared: () => (shared.push(1), shared),
          order: () => ((flip = !flip) ? [new Set([1, 2]), { a: 1, b: 2 }] : [new Set([2, 1]), { b: 2, a: 1 }]),
          random: () => Math.random(),
          uuid: () => crypto.randomUUID(),
          date: () => new Date(),
          clock: () => performance.now(),
        };
        const f = (name) => cases[name]();
    """
    driver = start({"main.js": source}).load("f")
    names = ("regex", "shared", "order", "random", "uuid", "date", "clock")
    answer = driver.run(*({"name": name} for name in names), twice=1)
    assert answer["statuses"] == "ffrrrrr"
    assert [event.get("varies", False) for _, event in answer["events"]] == [False] * 3 + [True] * 4
    failure = answer["events"][0][1]["failure"]
    assert (failure["kind"], failure["result"], failure["other"]) == ("determinism", True, False)


def test_conditions_see_the_arguments_as_passed_and_the_object_on_both_sides(start):
    source = """
        const LIMIT = 3;
        class Stack {
          items: number[] = [];
          add(values: number[], { times = 1 } = {}, gap = LIMIT, ...more: number[]) {
            this.items.push(...values.splice(0));
            return this.items.length;
          }
        }
    """
    post = ["self.items.length === before.items.length + values.length", "result < gap + more.length", "more[0].a.b"]
    pre = ["(values as number[]).length <= LIMIT", "times === math.abs(times) && this.items.pop() !== 9"]
    driver = start({"main.ts": source}).load("Stack.add", pre, post)
    stack = {"$": "call", "class": "Stack", "args": {}, "then": [["add", {"values": [7]}]]}
    assert driver.one({"self": stack, "values": [1] * 4}) == {"status": "i", "why": pre[0], "hits": []}
    assert driver.one({"self": stack, "values": [], "options": {"times": -1}})["hits"] == [-1]
    assert driver.one({"self": stack, "values": [1, 2]})["failure"]["condition"] == 1
    failure = driver.one({"self": stack, "values": [1, 2], "more": [5]})["failure"]
    assert (failure["condition"], failure["result"]) == (2, 3)
    assert "threw TypeError" in failure["message"]


def test_inputs_and_proposed_results_are_judged_without_a_call(start):
    driver = start({"main.js": "function f(n) { for (;;); }"}).load("f", ["n > 0"], ["result.size >= n"])
    assert driver.worker.call("admit", Limits(5), inputs=[{"n": 0}, {"n": 1}]) == [False, True]
    results = [{"size": 2}, {"size": 1}, None]
    assert driver.worker.call("judge", Limits(5), inputs=[{"n": 2}] * 3, results=results) == [True, False, False]


def test_tracing_reports_branches_and_comparisons(start):
    source = """
        const RATES = { gold: 2, silver: 1 };
        function f(n, tier) {
          if (n === 4711) return 0;
          switch (tier) { case "none": return 1; }
          return tier.startsWith("x-") ? 2 : RATES[tier] ?? ["a"].includes(tier);
        }
        function unreached(n) { return n ? 1 : 2; }
    """
    driver = start({"main.js": source}).load("f", pre=["n < 9000"])
    first = driver.run({"n": 1, "tier": "q"}, compare=True)
    pairs = [pair[1:] for pair in first["events"][0][1]["comparisons"]]
    assert pairs == [[1, 9000], [1, 4711], *(["q", text] for text in ("none", "x-", "gold", "silver", "a"))]
    assert {"gold", 2} <= set(first["constants"])
    assert {(line, function) for _, _, line, function in first["sites"]} == {(2, 2), (3, 2), (4, 2), (5, 2)}
    inputs = [{"n": 1, "tier": tier} for tier in ("q", "none", "x-", "gold", "silver")] + [{"n": 4711}]
    rest = driver.run(*inputs, detail=False)
    assert ([index for index, _ in rest["events"]], rest["sites"]) == ([1, 2, 3, 5], [])
    hits = {hit for _, event in first["events"] + rest["events"] for hit in event["hits"]}
    assert hits == {-1, *(site[0] for site in first["sites"])}


def test_tracing_keeps_the_meaning(start):
    source = """
        function strict() { "use strict"
          return this === undefined }
        class A { #x = 1; static is(o) { return #x in o; } has(k) { return k; } }
        class B extends A { has(k) { return super.has(k); } }
        function f(n, absent) {
          const log = [], kinds = { all: { Map } }, name = "Map"
          outer: for (let i = 0; i < 3; i++) for (const j of [0, 1]) { if (j) continue outer; else log.push(i) }
          do log.push(n--); while (n > 0)
          switch (n) { case 0: log.push("zero")
            case 1: log.push("fell") }
          for (var k = ("a" in kinds); k;);
          if (n) if (k) log.push(1); else log.push(2)
          log[log.length - 1] += "!"
          delete kinds[name]
          return[log, absent?.a.b[name].includes(n), new kinds.all[name]([[1, 2]]).size, strict(), A.is(new B()),
            new B().has(1), (() => ({ n }))(), (n, k) || "x", typeof missing === "undefined", 1 < 2 == true,
            `${n ? 1 : 2}`, log[n, 1], [1].includes(...[1])]
        }
    """
    driver = start({"main.js": source})
    plain = driver.load("f", traced=False).one({"n": 2})
    assert (plain["status"], plain["hits"]) == ("r", [])
    assert driver.load("f").one({"n": 2}, compare=True)["result"] == plain["result"]


HANGS = """
    function spin(n) {
      for (let i = 0; i < 3; i++) n++;
      while (n) {
        try { for (let i = 0; i < 3; i++) n++; } catch { return "swallowed"; }
      }
    }
    const backtrack = () => /^(a+)+$/.test("a".repeat(50) + "b");
    const never = () => new Promise(() => {});
    async function poll() { for (;;) await new Promise((resolve) => setTimeout(resolve, 1000)); }
    async function late(n) { await 0; while (n); }
"""


def test_a_hang_costs_one_call(start):
    driver = start({"main.js": HANGS}).load("spin")
    failure = driver.one({"n": 1})["failure"]
    assert (failure["kind"], failure["frames"]) == ("timeout", [[str(driver.file), 3]])
    assert driver.load("poll").one(steps=50)["failure"]["frames"] == [[str(driver.file), 9]]
    for name in ("backtrack", "never", "poll"):
        failure = driver.load(name, traced=False).one(seconds=0.1)["failure"]
        assert (failure["kind"], failure["clock"]) == ("timeout", True)
    assert driver.load("spin", traced=False).run({"n": -3}, {"n": 1}, {"n": -3}, seconds=0.2)["statuses"] == "rfr"
    with pytest.raises(WorkerDied) as caught:
        driver.load("late", traced=False).run({"n": 0}, {"n": 1}, seconds=0.1)
    assert (caught.value.hung, caught.value.item) == (True, 1)


def test_a_request_ends_when_asked_to(start):
    driver = start({"main.js": HANGS}).load("spin")
    options = {"inputs": [{"n": 1}] * 1000, "steps": 10**7, "twice": 0, "detail": False, "compare": False}
    with pytest.raises(Halt, match="timeout"):
        driver.worker.call("run", Limits(5, 0.05), **options)
    driver.worker.board[cells.STOP] = 1
    with pytest.raises(Halt, match="interrupted"):
        driver.worker.call("run", Limits(5), **options)


def test_timers_fire_in_order_without_waiting(start):
    source = """
        import { setTimeout as sleep } from "node:timers/promises";
        export async function f() {
          const order = [], began = Date.now();
          setTimeout(() => order.push("hour"), 3600e3);
          clearTimeout(setTimeout(() => order.push("cleared"), 5));
          setTimeout(() => order.push("second"), 1000);
          await sleep(86400e3);
          return [order, Date.now() - began >= 86400e3];
        }
    """
    assert start({"main.mjs": source}).load("f").one()["result"] == [["second", "hour"], True]


EFFECTS = """
    import fs, { writeFileSync } from "node:fs";
    import net from "node:net";
    import { execFileSync } from "node:child_process";
    import { Worker } from "node:worker_threads";
    const cases = {
      write: (path) => writeFileSync(path, "changed"),
      remove: (path) => fs.promises.rm(path),
      link: (path) => (fs.symlinkSync(path, "link"), fs.appendFileSync("link", "x")),
      listen: () => net.createServer().listen("own.sock"),
      spawn: () => execFileSync("true").length,
      thread: () => new Worker("", { eval: true }),
      signal: () => process.kill(process.pid, 0),
      scratch: () => (fs.writeFileSync("note", "kept"), fs.readFileSync("note", "utf8")),
      noise() {
        console.log("{}"); fs.writeSync(1, "{}\\n");
        Promise.reject(new Error("unhandled"));
        process.nextTick(() => { throw new Error("late"); });
        return fs.readFileSync(0, "utf8");
      },
    };
    export async function f(name, path) { try { return await cases[name](path); } catch { return "swallowed"; } }
    export const noise = () => cases.noise();
"""


def test_side_effects_are_blocked_even_when_the_error_is_swallowed(start, tmp_path):
    driver = start({"main.mjs": EFFECTS, "data/kept.txt": "kept"}, level="hook").load("f")
    kept = tmp_path / "data/kept.txt"
    flags = dict.fromkeys(("write", "remove", "link"), f"--allow-write {kept.parent}") | {"listen": "--allow-network"}
    for name, flag in (flags | dict.fromkeys(("spawn", "thread", "signal"), "--allow-subprocess")).items():
        event = driver.one({"name": name, "path": str(kept)})
        assert (event["status"], event["flag"]) == ("b", flag)
    assert kept.read_text() == driver.one({"name": "scratch"})["result"] == "kept"
    assert not (tmp_path / "note").exists()
    assert driver.load("noise").run({}, {}, {})["statuses"] == "rrr"


def test_flags_allow_side_effects(start, tmp_path):
    (data := tmp_path / "data").mkdir()
    driver = start({"main.mjs": EFFECTS}, writable=(str(data),), subprocesses=True).load("f")
    assert driver.one({"name": "write", "path": str(data / "new")})["status"] == "r"
    assert (data / "new").read_text() == "changed"
    assert driver.one({"name": "spawn"})["result"] == 0
