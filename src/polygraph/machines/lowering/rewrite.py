"""Rewrites a function so that it tells a tracker what it reads and writes. It still runs on real objects.

An expression is rewritten in one of two ways. As a *reference*, it may give a part of the state that has not been
read yet; it is then only stored in a local variable or handed to the tracker. As a *value*, it goes through
`use`, which counts all of it as read. Value is the default, so syntax that this file does not know is merely coarse.
"""

import ast
import builtins
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from itertools import count
from types import CellType, CodeType, FunctionType
from typing import Any

from polygraph.machines.lowering.filters import (
    EAGER,
    conjuncts,
    function_of,
    leading_conditions,
    loop_conditions,
    names_in,
    only_field,
    outlives,
)
from polygraph.machines.lowering.split import GUARD, SHARED, split_rule
from polygraph.machines.model.source import definition_of, is_users

_TRACKER = "_pg_"
#: Its functions stand between the kernel and the user's, and never use their `**_`.
_COMPOSITION = "polygraph.machines.systems.lowered"
_FUTURE_ANNOTATIONS = 0x1000000
#: With these, code can reach its variables without naming them.
_PRYING = {"locals", "vars", "eval", "exec", "dir", "breakpoint", "_getframe", "currentframe", "tb_frame"}
_VIEWS = ("items", "values", "keys")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef
_Comprehension = ast.GeneratorExp | ast.ListComp | ast.SetComp | ast.DictComp
_loop_numbers = count()


@dataclass(frozen=True)
class Lowered:
    function: Callable[..., Any]
    #: The numbers of the loops whose elements are shared out among the parts of a rule.
    shared_loops: tuple[int, ...] = ()


def lower(function: Any, tracker: object) -> Lowered | None:
    """None for a function whose source is not at hand, or is not safe to rewrite."""
    definition = _definition(function)
    return _build(function, deepcopy(definition), tracker) if definition else None


def lower_in_parts(function: Any, tracker: object) -> list[Lowered]:
    definition = _definition(function)
    if not isinstance(definition, ast.FunctionDef):
        return []
    parts = split_rule(definition, _Rewriter(function, definition).is_builtin)
    return [_build(function, part, tracker) for part in parts]


def _definition(function: Any) -> _Definition | None:
    if type(function) is not FunctionType:
        return None
    is_ours = function.__globals__.get("__package__") == _COMPOSITION
    if not is_ours and not is_users(function.__code__.co_filename):
        return None
    definition = definition_of(function.__code__)
    if (
        definition is None
        or definition.args.vararg
        or (definition.args.kwarg and not is_ours)
        or getattr(definition, "type_params", None)
    ):
        return None
    for node in ast.walk(definition):
        name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", None) or ""
        mangled = name.startswith("__") and not name.endswith("__")
        if isinstance(node, ast.ClassDef) or name in _PRYING or mangled:
            return None
    return definition


def _build(function: FunctionType, definition: _Definition, tracker: object) -> Lowered:
    rewriter = _Rewriter(function, definition)
    definition.body = rewriter.statements(definition.body)
    definition.name, definition.decorator_list, definition.returns = "_pg_lowered", [], None
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *filter(None, [arguments.kwarg])):
        argument.annotation = None  # since Python 3.14 it would be code, and be taken below for the function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[_TRACKER] = CellType(tracker)
    module: Any = ast.parse(f"def outer({', '.join(cells)}): pass")
    module.body[0].body = [definition]
    file, flags = function.__code__.co_filename, function.__code__.co_flags & _FUTURE_ANNOTATIONS
    code = compile(ast.fix_missing_locations(module), file, "exec", flags, dont_inherit=True)
    for _ in ("outer", "inner"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    closure = tuple(cells[name] for name in code.co_freevars)
    lowered = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, closure)
    lowered.__kwdefaults__ = function.__kwdefaults__
    return Lowered(lowered, tuple(rewriter.shared_loops))


def _tell(method: str, *arguments: Any, like: ast.AST | None = None) -> ast.Call:
    parts = [part if isinstance(part, ast.AST) else ast.Constant(part) for part in arguments]
    call = ast.Call(ast.Attribute(ast.Name(_TRACKER, ast.Load()), method, ast.Load()), parts, [])  # type: ignore[arg-type]
    return ast.copy_location(call, like) if like else call


def _is_bare_super(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "super" and not node.args


def _pairs(node: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Each target with its value, in an assignment such as `a, b = x, y`."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not any(isinstance(each, ast.Starred) for each in (*targets, *values)):
                return list(zip(targets, values, strict=True))
    return []


class _Rewriter(ast.NodeTransformer):
    """`visit` rewrites an expression as a value."""

    def __init__(self, function: FunctionType, definition: _Definition) -> None:
        nodes = list(ast.walk(definition))
        self.globals = function.__globals__
        self.file = function.__code__.co_filename
        self.outer_names = {name for n in nodes if isinstance(n, ast.Global | ast.Nonlocal) for name in n.names}
        self.bound = names_in(definition, context=ast.Store) | {n.arg for n in nodes if isinstance(n, ast.arg)}
        self.bound |= set(function.__code__.co_freevars) | {getattr(n, "name", "") for n in nodes[1:]}
        # Only a plain function returns straight to lowered code.
        suspends = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes)
        self.returns_reference = isinstance(definition, ast.FunctionDef) and not suspends
        self.rebinds_unseen = bool(self.outer_names) or any(isinstance(n, ast.NamedExpr) for n in nodes)
        #: Loops that must meet every element, since their variable is read later.
        self.unfiltered: set[ast.AST] = {n for n in nodes if isinstance(n, ast.For) and outlives(n, definition)}
        self.unfiltered |= {g for n in nodes if isinstance(n, _Comprehension) for g in n.generators if outlives(g, n)}
        self.shared_loops: list[int] = []
        self.variables = {n.arg for n in ast.walk(definition.args) if isinstance(n, ast.arg)}
        self._spread_references(nodes)

    def _spread_references(self, nodes: list[ast.AST]) -> None:
        """Finds the variables that may hold a reference. Code that involves none is left as it is."""
        flows: list[tuple[ast.expr, ast.expr]] = []
        for node in nodes:
            if isinstance(node, ast.For | ast.comprehension):
                flows.append((node.target, node.iter))
            elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                given = _pairs(node) or [(target, node.value) for target in targets]
                flows += [(target, value) for target, value in given if isinstance(target, ast.Name)]
        while more := names_in(*(target for target, value in flows if self.may_refer(value))) - self.variables:
            self.variables |= more

    def may_refer(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute | ast.Subscript):
            return self.may_refer(node.value)
        if isinstance(node, ast.Call):
            operands = (node.func, *node.args, *(keyword.value for keyword in node.keywords))
            return _is_bare_super(node) or any(map(self.may_refer, operands))
        return isinstance(node, ast.Name) and node.id in self.variables

    def is_builtin(self, node: ast.AST, names: tuple[str, ...]) -> bool:
        name = getattr(node, "id", "")
        return name in names and name not in self.bound and name not in self.globals and hasattr(builtins, name)

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        holder = ast.Module(body, [])
        self.generic_visit(holder)
        return holder.body

    def reference(self, node: Any) -> Any:
        if isinstance(node, ast.Name):
            return node
        if not self.may_refer(node):
            return self.visit(node)
        if isinstance(node, ast.Attribute):
            return _tell("attribute", self.reference(node.value), node.attr, like=node)
        if isinstance(node, ast.Subscript) and not any(isinstance(n, ast.Slice) for n in ast.walk(node.slice)):
            return _tell("item", self.reference(node.value), self.visit(node.slice), like=node)
        if isinstance(node, ast.Call) and not _is_bare_super(node):
            return self._call(node)
        return self.visit(node)

    def test(self, node: Any) -> Any:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            node.values = [self.test(value) for value in node.values]
            return node
        if self.may_refer(node):
            return _tell("truth", self.reference(node), like=node)
        return self.visit(node)

    def _call(self, node: ast.Call) -> ast.Call:
        if isinstance(node.func, ast.Attribute):
            owner = node.func.value if _is_bare_super(node.func.value) else self.reference(node.func.value)
            function = _tell("method", owner, node.func.attr, like=node.func)
        else:
            function = self.visit(node.func)
        call = _tell("call", function, *map(self.reference, node.args), like=node)
        call.keywords = [ast.keyword(k.arg, (self.reference if k.arg else self.visit)(k.value)) for k in node.keywords]
        return call

    def _note_consumer(self, call: ast.Call, loop: Any) -> None:
        """What a built-in does with a comprehension can make more of its elements irrelevant."""
        loop.consumed = self.is_builtin(call.func, EAGER)
        if not loop.consumed or len(loop.generators) > 1:
            return
        generator, element, consumer = loop.generators[0], loop.elt, call.func.id  # type: ignore[attr-defined]
        if consumer in ("any", "all") or (consumer == "sum" and isinstance(element, ast.Compare)):
            generator.also = conjuncts(deepcopy(element), holds=consumer != "all")
            generator.counted = not call.keywords
            if consumer == "all" and getattr(call, "end_lineno", None):
                filters = sum(len(conjuncts(test)) for test in generator.ifs)
                generator.quantifier = (self.file, call.end_lineno, call.end_col_offset), filters
        elif consumer in ("sum", "len") and isinstance(
            element, ast.Constant if consumer == "sum" else ast.Constant | ast.Name
        ):
            generator.counted = True

    def visit_Name(self, node: ast.Name) -> Any:
        return _tell("use", node, like=node) if isinstance(node.ctx, ast.Load) and node.id in self.variables else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if not self.may_refer(node):
            return self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _tell("attribute_value", self.reference(node.value), node.attr, like=node)
        node.value = _tell("attributes", self.reference(node.value), like=node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not self.may_refer(node):
            return self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value, node.slice = _tell("items", self.reference(node.value), like=node), self.visit(node.slice)
            return node
        if any(isinstance(n, ast.Slice) for n in ast.walk(node.slice)):
            return self.generic_visit(node)
        return _tell("use", self.reference(node), like=node)

    def visit_Call(self, node: ast.Call) -> Any:
        if not self.may_refer(node):
            if len(node.args) == 1 and isinstance(node.args[0], ast.GeneratorExp | ast.ListComp):
                self._note_consumer(node, node.args[0])
            return self.generic_visit(node)
        return _tell("use_super", node) if _is_bare_super(node) else _tell("use", self._call(node), like=node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        operator, right = node.ops[0], node.comparators[0]
        if len(node.ops) == 1 and isinstance(operator, ast.In | ast.NotIn) and self.may_refer(right):
            contains = _tell("contains", self.visit(node.left), self.reference(right), like=node)
            return contains if isinstance(operator, ast.In) else ast.UnaryOp(ast.Not(), contains)
        if len(node.ops) == 1 and isinstance(operator, ast.Is | ast.IsNot):
            node.left, node.comparators = self.reference(node.left), [self.reference(right)]
            return node
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        node.operand = (self.test if isinstance(node.op, ast.Not) else self.visit)(node.operand)
        return node

    def _with_test(self, node: Any) -> Any:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self.test(test)
        return node

    visit_If = visit_While = visit_IfExp = visit_Assert = _with_test

    def _is_local(self, target: ast.expr) -> bool:
        return isinstance(target, ast.Name) and target.id not in self.outer_names

    def visit_Assign(self, node: ast.Assign) -> Any:
        if (pairs := _pairs(node)) and all(self._is_local(target) for target, _ in pairs):
            node.value = ast.copy_location(ast.Tuple([self.reference(v) for _, v in pairs], ast.Load()), node.value)
            return node
        if not all(map(self._is_local, node.targets)):
            return self.generic_visit(node)
        node.value = self.reference(node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node)) if node.value else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if isinstance(node.target, ast.Name) and self.may_refer(node.target):
            return [ast.copy_location(ast.Expr(_tell("use", ast.Name(node.target.id, ast.Load()))), node), node]
        return node

    def visit_Expr(self, node: ast.Expr) -> Any:
        node.value = _tell("guard", node.value) if hasattr(node, GUARD) else self.reference(node.value)
        return node

    def visit_Return(self, node: ast.Return) -> Any:
        if node.value:
            node.value = (self.reference if self.returns_reference else self.visit)(node.value)
        return node

    def _nested(self, node: _Definition) -> Any:
        outer, self.returns_reference = self.returns_reference, False
        self.generic_visit(node)
        self.returns_reference = outer
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = _nested

    def visit_match_case(self, node: ast.match_case) -> Any:
        # A pattern must stay as it is written, so `visit_Match` reads its variables beforehand.
        node.guard = node.guard and self.test(node.guard)
        node.body = self.statements(node.body)
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        names = sorted(names_in(*(case.pattern for case in node.cases)) & self.variables)
        self.generic_visit(node)
        return [*(ast.Expr(_tell("use", ast.Name(name, ast.Load()))) for name in names), node]

    def visit_For(self, node: ast.For) -> Any:
        tests = loop_conditions(node)
        changing = names_in(*node.body, context=ast.Store) & names_in(*tests)
        elements = self._elements(node, [] if changing else tests)
        node.iter = ast.Constant(None)
        self.generic_visit(node)
        node.iter = elements
        return node

    def _comprehension(self, node: _Comprehension) -> Any:
        # A generator that is consumed later may see other values than its conditions were tested with.
        prompt = not isinstance(node, ast.GeneratorExp) or getattr(node, "consumed", False)
        generators, node.generators = node.generators, []
        for generator in generators:
            tests = [part for test in generator.ifs for part in conjuncts(test)] + getattr(generator, "also", [])
            if generator.is_async:
                generator.iter = self.visit(generator.iter)
            else:
                generator.iter = self._elements(generator, tests if prompt else [])
            generator.target = self.visit(generator.target)
            generator.ifs = [self.test(test) for test in generator.ifs]
        self.generic_visit(node)
        node.generators = generators
        return node

    visit_GeneratorExp = visit_ListComp = visit_SetComp = visit_DictComp = _comprehension

    def _peek(self, inputs: list[ast.expr]) -> ast.Lambda:
        """Every lookup goes through the tracker, which stops one that might have an effect."""
        variables, self.variables = self.variables, self.variables | names_in(*inputs)
        values = list(map(self.reference, inputs))
        self.variables = variables
        return function_of([], ast.Tuple(values, ast.Load()))

    def _elements(self, loop: ast.For | ast.comprehension, tests: list[ast.expr]) -> ast.expr:
        source, target, view = loop.iter, loop.target, ""
        if not self.may_refer(source) and not hasattr(loop, SHARED):
            return self.visit(source)  # type: ignore[no-any-return]
        pair = target.elts if isinstance(target, ast.Tuple) and len(target.elts) == 2 else None
        if isinstance(source, ast.Call) and not source.keywords:
            if isinstance(source.func, ast.Attribute) and source.func.attr in _VIEWS and not source.args:
                view, source = source.func.attr, source.func.value
            elif self.is_builtin(source.func, ("enumerate",)) and len(source.args) == 1:
                view, source = (
                    ("", source) if isinstance(source.args[0], ast.Starred) else ("enumerate", source.args[0])
                )
        receiver = (
            (pair and not isinstance(pair[0], ast.Starred) and pair[1]) if view in ("items", "enumerate") else target
        )
        is_whole = self.rebinds_unseen or loop in self.unfiltered
        conditions = [] if is_whole else leading_conditions(target, tests, self.is_builtin)
        pairs = [ast.Tuple([each.test, self._peek(each.inputs)], ast.Load()) for each in conditions]
        number = next(_loop_numbers)
        if hasattr(loop, SHARED):
            self.shared_loops.append(number)
        counted = getattr(loop, "counted", False) and len(conditions) == len(tests)
        counted = counted and bool(conditions or isinstance(target, ast.Name))  # only a condition tries the unpacking
        by_reference = bool(receiver and self._is_local(receiver))
        field = only_field(target, tests) if counted else ""
        shape = (number, view, by_reference, counted, getattr(loop, "quantifier", None), field)
        return _tell("elements", self.reference(source), shape, ast.Tuple(list(pairs), ast.Load()), like=loop.iter)
