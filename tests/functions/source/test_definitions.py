import textwrap

from polygraph.functions.source.definitions import definitions
from polygraph.functions.source.syntax import parse


def defined(source, grammar):
    found = definitions(parse(textwrap.dedent(source).lstrip("\n"), grammar).root_node)
    assert all(node.child_by_field_name("body") is not None for _, node in found)
    return {definition.name: definition for definition, _ in found}


def public(found):
    return [name for name, definition in found.items() if definition.public]


def test_python_definitions_have_dotted_names_and_signatures():
    found = defined(
        """
        class Cart(Base):
            @cached
            async def total(
                self,  # the cart
                rate: float = 0.2, /, *rest, **options,
            ) -> int:
                def part(): pass
            def _round(self): pass
        if NEW:
            @overload
            def stub(a: int): ...
            double = lambda x: 2 * x
        """,
        "python",
    )
    assert list(found) == ["Cart", "Cart.total", "Cart.total.part", "Cart._round", "double"]
    assert public(found) == ["Cart", "Cart.total", "double"]
    total = found["Cart.total"]
    assert total.signature == "total(self, rate: float = 0.2, /, *rest, **options) -> int"
    assert (total.kind, total.line, total.end_line, total.is_async) == ("method", 3, 7, True)
    assert total.parameters == ("self", "rate", "rest", "options")
    assert (found["Cart.total.part"].kind, found["Cart.total.part"].nested) == ("function", True)
    assert (found["Cart"].signature, found["double"].signature) == ("Cart(Base)", "double(x)")


def test_typescript_definitions_are_public_if_exported():
    found = defined(
        """
        export const pay = async <T>(sum: number, {to}: Who, ...rest: T[]): Promise<void> => {};
        function later() {}
        function helper() { [1].map(x => x) }
        export { later };
        export class Cart extends Base { add = (n = 1) => n; private drop() {} #mark() {} }
        export default function () {}
        export namespace Tax { export function rate() {} }
        """,
        "typescript",
    )
    assert public(found) == ["pay", "later", "Cart", "Cart.add", "default", "Tax.rate"]
    assert set(found) - set(public(found)) == {"helper", "Cart.drop", "Cart.#mark"}
    assert found["pay"].signature == "pay<T>(sum: number, {to}: Who, ...rest: T[]): Promise<void>"
    assert (found["pay"].parameters, found["pay"].is_async) == (("sum", "{to}", "rest"), True)
    assert (found["Cart"].signature, found["Cart.add"].kind) == ("Cart extends Base", "method")


def test_commonjs_definitions_take_their_names_from_assignments():
    found = defined(
        """
        function Queue() {}
        Queue.prototype.push = function (item) {};
        const hidden = x => x;
        module.exports = { Queue, inline(a) {}, tools: { trim: s => s } };
        exports.extra = function () {};
        run({ done() {} });
        """,
        "javascript",
    )
    assert public(found) == ["Queue", "Queue.push", "inline", "tools.trim", "extra"]
    assert (found["Queue.push"].kind, found["hidden"].signature, found["done"].nested) == ("method", "hidden(x)", True)


def test_everything_in_a_script_without_exports_is_public():
    assert public(defined("function a() {}\nconst b = () => 1", "javascript")) == ["a", "b"]
