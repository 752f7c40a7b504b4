"""Compiles preconditions and postconditions."""

from __future__ import annotations

import ast
import builtins
import math
from collections.abc import Callable
from typing import Any

from polygraph.core.errors import Refusal, suggest
from polygraph.functions.service.instrument import ConditionInstrumenter


def compile_condition(text: str, names: list[str], scope: dict[str, Any], site: int | None) -> Callable[..., Any]:
    """A function of `names`. With a `site`, it reports its comparisons."""
    scope = {"math": math, **scope}
    try:
        body = ast.parse(f"({text}\n)", mode="eval").body
        ast.parse(text.strip().replace("\n", " "), mode="eval")  # or `a) or (b` would pass
    except (SyntaxError, ValueError) as error:
        message = f"The condition `{text}` is not a Python expression: {getattr(error, 'msg', error)}."
        raise Refusal("bad-condition", message, "Write it as you would after `assert`.") from None
    used = [node for node in ast.walk(body) if isinstance(node, ast.Name)]
    bound = {node.id for node in used if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in ast.walk(body) if isinstance(node, ast.arg)}
    for node in used:
        if not (node.id in names or node.id in bound or node.id in scope or hasattr(builtins, node.id)):
            remedy = "Only a postcondition sees `result`." if node.id == "result" else suggest(node.id, names)
            message = f"The condition `{text}` uses `{node.id}`, which is not a parameter."
            raise Refusal("bad-condition", message, remedy or "The function has no parameters.")
    tree: Any = ast.parse(f"lambda {', '.join([*names, '**__others'])}: 0", mode="eval")
    tree.body.body = body if site is None else ConditionInstrumenter(site).visit(body)
    try:
        return eval(compile(ast.fix_missing_locations(tree), "<condition>", "eval"), scope)  # type: ignore[no-any-return]
    except SyntaxError as error:
        message = f"The condition `{text}` cannot be compiled: {error.msg}."
        raise Refusal("bad-condition", message, "Write it as you would after `assert`.") from None
