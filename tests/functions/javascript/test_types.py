import pytest

from polygraph.functions.languages.contract import Target
from polygraph.functions.languages.javascript import JavaScript

STR, NUMBER, BOOL, ANY, UNKNOWN = ({"type": name} for name in ("str", "number", "bool", "any", "unknown"))


def const(*values):
    return {"type": "const", "values": list(values)}


def record(optional=(), **fields):
    return {"type": "record", "fields": fields, "optional": list(optional)}


def listed(of):
    return {"type": "list", "of": of}


def fixed(*items):
    return {"type": "fixed", "items": list(items), "as": "list"}


@pytest.fixture
def describe(files):
    return lambda sources, name="f": JavaScript().describe(Target(name, file=files(sources)), None)


DECLARATIONS = """
import type { Far as Near } from "./barrel";
import * as all from "./far";
import { Foreign } from "package";
interface Base { id: number; note?: string }
interface User extends Base { name: string }
type Pair<A, B = string> = [A, B];
enum Level { Low, High = 5, Higher, Flag = 1 << 4 }
const SIZES = ["s", 'm'] as const;
const RATES = { gold: 2, silver: 1 };
type Shape = { kind: "dot" } | { kind: "line"; length: number };
"""


@pytest.mark.parametrize(
    ("written", "described"),
    [
        ("readonly string[]", listed(STR)),
        ("'a' | -1 | null | 2n", const("a", -1, None, {"$": "bigint", "value": "2"})),
        ("number | undefined", {"type": "union", "of": [NUMBER, const({"$": "undefined"})]}),
        ("User", record(["note"], id=NUMBER, note=STR, name=STR)),
        ("Pair<boolean>", fixed(BOOL, STR)),
        ("[a: number, b?: string]", {"type": "union", "of": [fixed(NUMBER), fixed(NUMBER, STR)]}),
        ("[number, ...number[]]", listed(NUMBER) | {"min_len": 1}),
        ("Level", const(0, 5, 6, 16)),
        ("Level.High", const(5)),
        ("keyof typeof Level", const("Low", "High", "Higher", "Flag")),
        ("(typeof SIZES)[number]", const("s", "m")),
        ("typeof SIZES[number]", const("s", "m")),
        ("Record<keyof typeof RATES, boolean>", record(gold=BOOL, silver=BOOL)),
        ("Record<string, Date>", {"type": "dict", "key": STR, "of": {"type": "datetime"}}),
        ("{ [name: string]: number }", {"type": "dict", "key": STR, "of": NUMBER}),
        ("Partial<Pick<User, 'id'>>", record(["id"], id=NUMBER)),
        ("Required<Omit<User, 'id' | 'name'>>", record(note=STR)),
        ("{ [K in keyof Base]: boolean }", record(["note"], id=BOOL, note=BOOL)),
        ("Base & { note: 'x' }", record(id=NUMBER, note=const("x"))),
        ("User['name']", STR),
        ("Exclude<Shape, { kind: 'line' }>", record(kind=const("dot"))),
        ("Map<string, Set<Buffer>>", {"type": "map", "key": STR, "of": {"type": "set", "of": {"type": "bytes"}}}),
        ("(x: number) => boolean", {"type": "function", "returns": BOOL}),
        ("`id-${number}`", STR | {"pattern": r"^(?:id\-)\d+$"}),
        ("Near", record(far=BOOL)),
        ("all.Far", record(far=BOOL)),
        ("T", listed(NUMBER)),
        ("U", ANY),
        ("Foreign | null", {"type": "unbuildable", "name": "Foreign"}),
        ("{ a: number; b?: Foreign }", record(a=NUMBER)),
        ("string & { __brand: 'id' }", {"type": "unbuildable", "name": "an intersection"}),
    ],
)
def test_typescript_types(describe, written, described):
    main = f"{DECLARATIONS}function f<T extends number[], U>(x: {written}) {{}}"
    sources = {"main.ts": main, "barrel.ts": "export * from './far';", "far.ts": "export type Far = { far: boolean };"}
    assert describe(sources).signature.parameters[0].type == described


def test_a_signature_has_its_defaults_doc_and_line(describe):
    source = """
        /**
         * Adds.
         * pre: a > 0
         */
        export const f = async (a: number, { b }: { b: string }, c = [1], d?: boolean, ...e: string[]):
          Promise<number> => a;
    """
    function = describe({"main.ts": source})
    assert (function.signature.doc, function.signature.line) == ("Adds.\npre: a > 0", 5)
    assert (function.is_async, function.returns) == (True, NUMBER)
    assert [(p.name, p.type, p.optional, p.default, p.kind) for p in function.signature.parameters] == [
        ("a", NUMBER, False, [], "positional"),
        ("options", record(b=STR), False, [], "positional"),
        ("c", UNKNOWN, True, [[1]], "positional"),
        ("d", BOOL, True, [], "positional"),
        ("e", STR, False, [], "rest"),
    ]


@pytest.mark.parametrize(
    "source",
    [
        "function f(x: string): void;\nfunction f(x: number): void;\nfunction f(x: any) {}",
        "type Handler<T> = (value: T) => void;\nconst f: Handler<string> = (x) => {};",
    ],
)
def test_the_type_that_callers_see_comes_first(describe, source):
    assert describe({"main.ts": source}).signature.parameters[0].type == STR


def test_a_recursive_type_refers_to_itself(describe):
    function = describe({"main.ts": "interface Tree { kids: Tree[] }\ntype A = A;\nfunction f(t: Tree, a: A) {}"})
    tree, endless = (parameter.type for parameter in function.signature.parameters)
    assert tree == function.types["Tree"] == record(kids=listed({"type": "ref", "name": "Tree"}))
    assert endless["type"] == "unbuildable"


def test_a_class_has_a_maker_with_its_public_and_inherited_methods(describe):
    source = """
        class Base<T> { constructor(protected readonly first: T) {} reset() {} }
        export class Cart extends Base<string> {
          add(other: Cart) {}
          private hidden() {}
          static make() {}
          get size() { return 1; }
        }
    """
    function = describe({"main.ts": source}, "Cart.add")
    maker = function.makers[function.owner]
    assert [(p.name, p.type) for p in maker.constructor.parameters] == [("first", STR)]
    assert list(maker.methods) == ["reset", "add"]
    assert function.signature.parameters[0].type == {"type": "made", "class": "Cart"}


def test_jsdoc_types(describe):
    source = """
        /**
         * @typedef {Object} Line
         * @property {string} sku
         * @property {number} [count]
         */
        /**
         * @param {Array.<Line>} lines - what was bought
         * @param {?string} note
         * @param {Object} options
         * @param {boolean=} options.gift
         * @param {...number} rest
         * @returns {Object<string, *>}
         */
        exports.f = function (lines, note, { gift }, bare, ...rest) {};
    """
    function = describe({"main.js": source})
    assert [parameter.type for parameter in function.signature.parameters] == [
        listed(record(["count"], sku=STR, count=NUMBER)),
        {"type": "union", "of": [STR, const(None)]},
        record(["gift"], gift=BOOL),
        UNKNOWN,
        NUMBER,
    ]
    assert function.returns == {"type": "dict", "key": STR, "of": ANY}


def test_a_promise_parameter_is_a_real_promise(start):
    driver = start({"main.ts": "const f = (p: Promise<number>) => p.then((n) => n + 1);"}).load("f")
    promise = {"$": "call", "class": driver.function.signature.parameters[0].type["class"], "args": {"value": 1}}
    assert driver.one({"p": promise})["result"] == 2
    assert JavaScript().show_call(driver.function, {"p": promise}) == "f(Promise.resolve(1))"
