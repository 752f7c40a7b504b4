"""Conditions as plain JavaScript, with the declarations that give them their variables."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from polygraph.core.errors import Refusal
from polygraph.functions.languages.javascript.describe import Formal
from polygraph.functions.languages.javascript.instrument import Edits, Instrumenter
from polygraph.functions.languages.javascript.modules import bound, field
from polygraph.functions.source import syntax
from polygraph.functions.source.syntax import FUNCTIONS, parts, text

REMEDY = "Write one JavaScript expression over the parameters, `self`, `result` and the module's names."
_ASSERTIONS = ("as_expression", "satisfies_expression", "non_null_expression")


def plain(node: Node) -> str:
    """Without TypeScript's syntax, and with `self` for `this`."""
    edits = Edits(node)
    for each in syntax.walk(node):
        if each.type in _ASSERTIONS:
            edits.replace(parts(each)[0].end_byte, each.end_byte, "")
        elif each.type in ("type_annotation", "type_arguments", "type_predicate_annotation", "comment"):
            edits.replace(each.start_byte, each.end_byte, " " * (each.type == "comment"))
        elif each.type == "this":
            edits.replace(each.start_byte, each.end_byte, "self")
    return edits.result()


def free_names(node: Node) -> set[str]:
    used, declared = set(), {"undefined", "arguments"}
    for each in syntax.walk(node):
        if each.type in ("identifier", "shorthand_property_identifier"):
            guarded = (sign := syntax.unary(each.parent) if each.parent else None) and sign[0] == "typeof"
            used |= set() if guarded and text(each) in ("window", "document") else {text(each)}
        elif each.type in (*FUNCTIONS, "variable_declarator", "for_in_statement", "catch_clause"):
            declared |= {n for name in ("parameters", "parameter", "name", "left") for n in bound(field(each, name))}
    return used - declared


@dataclass(frozen=True)
class Binding:
    """`target = value`, where the value is the parameter at `index`, or else `source`."""

    target: str
    index: int | None
    source: str = ""
    default: str = ""


class Condition:
    def __init__(self, source: str, parameters: list[Formal], provided: tuple[str, ...]) -> None:
        """`provided` names the variables besides the parameters."""
        typed = syntax.expression(source, "typescript") if source.strip() else None
        parsed = syntax.expression(plain(typed), "javascript") if typed else None
        if parsed is None or parsed.type == "assignment_expression":
            remedy = "Compare with `===`." if parsed else REMEDY
            problem = "assigns, and tests nothing" if parsed else "is not a JavaScript expression"
            raise Refusal("bad-condition", f"The condition `{source}` {problem}.", remedy)
        self.source = source
        self.node = parsed
        self.awaits = any(each.type == "await_expression" for each in syntax.walk(parsed, into_functions=False))
        self.bindings: list[Binding] = []
        # A parameter hides any other name but `result`.
        wanted = free_names(parsed)
        self.provided = wanted & {"result"} & set(provided)
        wanted -= self.provided
        self.known = [*provided]
        for index, formal in reversed(list(enumerate(parameters))):
            names = set(bound(formal.pattern))
            self.known += [formal.name, *names]
            if formal.pattern.type != "identifier" and names & wanted:
                self.bindings.insert(0, Binding(plain(formal.pattern), None, formal.name))
                wanted = (wanted | free_names(formal.pattern) | {formal.name}) - names
            if formal.name in wanted:
                usable = formal.default and not re.search(r"\.#|\bsuper\b|\barguments\b", text(formal.default))
                default = plain(formal.default) if formal.default and usable else ""
                self.bindings.insert(0, Binding(formal.name, index, default=default))
                node = syntax.expression(default, "javascript") if default else None
                wanted = (wanted | (free_names(node) if node else set())) - {formal.name}
        self.provided |= wanted & set(provided)
        #: What must be the module's, or global.
        self.outer = sorted(wanted - self.provided)

    def traced(self, first_comparison: int) -> tuple[str, int]:
        """Its text with comparisons reported, and how many there are."""
        edits = Edits(self.node)
        instrumenter = Instrumenter(edits, 0, first_comparison, branches=False)
        instrumenter.visit(self.node)
        return edits.result(), instrumenter.traced.comparisons
