"""A rule as readable source. Whatever it was given as, what is written is built from its syntax tree or quoted."""

import ast
import json
import textwrap
import tokenize
from io import StringIO

WIDTH = 88
_INDENT = "    "


def quoted(text: str) -> str:
    """As a Python string on one line, with nothing in it that an editor would hide or a comment would end at."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else _escaped(c) for c in text) + '"'


def _escaped(character: str) -> str:
    return json.dumps(character)[1:-1] if character in '"\\' else ascii(character)[1:-1]


def comment(label: str, text: str, indent: str) -> list[str]:
    """Each line is a quoted string, so that no tool takes a part of it for a directive."""
    # A hash sign too is escaped, since linters look for their directives anywhere in a comment.
    parts = textwrap.wrap(text, WIDTH - len(indent) - len(label) - 8, replace_whitespace=False, expand_tabs=False)
    lines = [quoted(part).replace("#", r"\x23") for part in parts or [""]]
    return [f"{indent}# {' ' * len(label) if at else label} {line}" for at, line in enumerate(lines)]


def docstring(words: str, indent: str) -> list[str]:
    lines = [quoted(line)[1:-1] for line in textwrap.wrap(" ".join(words.split()), WIDTH - len(indent) - 8)]
    if len(lines) < 2:
        return [f'{indent}"""{line}"""' for line in lines]
    return [f'{indent}"""{lines[0]}', *(indent + line for line in lines[1:]), f'{indent}"""']


def returning(expression: ast.expr, indent: str) -> list[str]:
    text = _text(expression)
    if len(f"{indent}return {text}") > WIDTH and not isinstance(expression, ast.Call | ast.Tuple):
        return [f"{indent}return (", *_lines(expression, indent + _INDENT), f"{indent})"]
    return _lines(expression, indent, "return ")


def _lines(node: ast.expr, indent: str, head: str = "", tail: str = "", *, bracketed: bool = False) -> list[str]:
    text, inner = _text(node), indent + _INDENT
    if len(whole := f"{indent}{head}{f'({text})' if bracketed else text}{tail}") <= WIDTH:
        return [whole]
    if bracketed:
        return [f"{indent}{head}(", *_lines(node, inner), f"{indent}){tail}"]
    match node:
        case ast.BoolOp(operator, values):
            word, lines = "and " if isinstance(operator, ast.And) else "or ", list[str]()
            for at, value in enumerate(values):
                is_loose = isinstance(value, ast.BoolOp | ast.IfExp | ast.Lambda)
                lines += _lines(value, indent, word if at else head, bracketed=is_loose)
            return [*lines[:-1], lines[-1] + tail]
        case ast.UnaryOp(ast.Not(), operand):
            return _lines(operand, indent, f"{head}not ", tail, bracketed=not isinstance(operand, ast.Call))
        case ast.Compare(left, [operator], [right]):
            word = ast.unparse(ast.Compare(ast.Name("a"), [operator], [ast.Name("b")]))[2:-1]
            first = _lines(left, indent, head, bracketed=_is_loose(left))
            return [*first, *_lines(right, indent, word, tail, bracketed=_is_loose(right))]
        case ast.Call(ast.Name(name), [ast.GeneratorExp(element, loops)], []):
            clauses: list[str] = []
            for loop in loops:
                start = f"for {ast.unparse(ast.comprehension(loop.target, ast.Name('_'), [], 0))[5:-1]}"
                clauses += _lines(loop.iter, inner, start, bracketed=_is_loose(loop.iter))
                for test in loop.ifs:
                    clauses += _lines(test, inner, "if ", bracketed=isinstance(test, ast.IfExp | ast.Lambda))
            return [f"{indent}{head}{name}(", *_lines(element, inner), *clauses, f"{indent}){tail}"]
        case ast.Call(ast.Name(name), items, []):
            opening, closing = f"{name}(", ")"
        case ast.Tuple(items) | ast.List(items) | ast.Set(items):
            opening, closing = text[0], text[-1]
        case _:
            return [whole]
    parts = [line for item in items for line in _lines(item, inner, tail=",")]
    return [f"{indent}{head}{opening}", *parts, f"{indent}{closing}{tail}"]


def _is_loose(node: ast.expr) -> bool:
    is_not = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_not or isinstance(node, ast.BoolOp | ast.IfExp | ast.Lambda | ast.Compare)


def _text(node: ast.expr) -> str:
    return _double_quoted(ast.unparse(node))


def _double_quoted(source: str) -> str:
    if "f'" in source or 'f"' in source:  # before Python 3.12, what is inside such a string needs the other quotes
        return source
    for token in tokenize.generate_tokens(StringIO(source).readline):
        if token.type == tokenize.STRING and token.string[0] == "'" and '"' not in token.string:
            source = f'{source[: token.start[1]]}"{token.string[1:-1]}"{source[token.end[1] :]}'
    return source
