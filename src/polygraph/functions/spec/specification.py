"""Everything that is known of a function before it is first called."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tree_sitter import Node

from polygraph.core.files import project_root
from polygraph.core.values import encode
from polygraph.execution.importing import package_of
from polygraph.functions.inputs.build import Builder
from polygraph.functions.inputs.containers import Record
from polygraph.functions.inputs.shape import MISFIT
from polygraph.functions.languages.contract import Arguments, Conditions, Function, Parameter, Signature
from polygraph.functions.source import syntax
from polygraph.functions.source.document import Documents
from polygraph.functions.source.index import Index
from polygraph.functions.source.literals import constants, is_iterator, named_constants
from polygraph.functions.spec import examples
from polygraph.functions.spec.bounds import narrowed
from polygraph.functions.spec.infer import Inference, describe_type
from polygraph.functions.spec.stated import stated_conditions

_MOST_EXAMPLES = 100


@dataclass
class Specification:
    function: Function
    asked: Conditions
    documents: Documents = field(default_factory=Documents)

    def __post_init__(self) -> None:
        signature = self.function.signature
        self.document = self.documents[signature.file]
        self.node: Node | None = self.document.function_starting(signature.line)
        self.grammar = self.document.grammar or "python"
        stated = stated_conditions(signature, self.node)
        pre, post = dict.fromkeys((*stated.pre, *self.asked.pre)), dict.fromkeys((*stated.post, *self.asked.post))
        self.conditions = Conditions(pre=tuple(pre), post=tuple(post))
        self.is_stated = bool(self.asked.pre or post)
        #: For each parameter with no declared type: the guess, and what it rests on.
        self.inferred: dict[str, str] = {}
        #: Optional parameters that are never given, with the reason.
        self.omitted: dict[str, str] = {}
        self._calls: list[dict[str, Any]] = []

    @cached_property
    def source(self) -> str:
        return syntax.text(self.node)

    @property
    def exemplified(self) -> set[str]:
        """The parameters that some example gives a value for."""
        return {name for call in self._calls for name in call}

    @property
    def reads_shared_iterator(self) -> bool:
        used = syntax.names(self.node) if self.node else set()
        given = filter(None, map(syntax.assignment, syntax.walk(self.document.root, into_functions=False)))
        return any(syntax.text(name) in used and is_iterator(value) for name, _, value in given)

    @cached_property
    def index(self) -> Index:
        file = self.document.path
        if (
            self.function.target.file is None and not file.is_relative_to(project_root(Path.cwd()))
        ) or "-packages" in str(file):
            top, packages = package_of(file)
            return Index(top / packages[0] if packages else file)
        root = project_root(file)
        return Index(project_root(Path.cwd()) if root == file.parent and _is_near(file) else root)

    @property
    def defined_name(self) -> str:
        """Its name in the file that defines it, which an import or an instance may have changed."""
        return next((d.name for d, node in self.document.definitions if node == self.node), self.function.target.name)

    def _find_calls(self, signature: Signature, name: str) -> list[dict[str, Any]]:
        doc = f"{signature.doc}\n{self.function.extra.get('module_doc', '')}"
        calls = examples.documented_calls(doc, name.rpartition(".")[2], self.grammar)
        if signature.file and self.document.grammar:
            calls += examples.project_calls(self.index, signature.file, name)
        return [each for call in calls for each in examples.literal_arguments(call, signature.parameters)]

    def known_calls(self) -> list[dict[str, Any]]:
        return self._find_calls(self.function.signature, self.defined_name)

    def infer(self, more_calls: Iterable[dict[str, Any]] = ()) -> None:
        function = self.function
        inference = Inference(function, javascript=self.grammar != "python")
        self._calls = [*more_calls, *self.known_calls()]
        reasons = inference.complete(function.signature, self.document, self.node, self._calls)
        for parameter in function.signature.parameters:
            if parameter.name in reasons:
                self.inferred[parameter.name] = f"{describe_type(parameter.type)}, from {reasons[parameter.name]}"
        for name, maker in function.makers.items():
            for signature in (maker.constructor, *maker.methods.values()):
                if any("unknown" in str(each.type) or "any" in str(each.type) for each in signature.parameters):
                    document = self.documents[signature.file]
                    is_own = signature is maker.constructor and name == function.owner
                    calls = self._find_calls(signature, name) if is_own else []
                    inference.complete(signature, document, document.function_starting(signature.line), calls)

    def shape(self) -> Record:
        """Raises Unbuildable."""
        function = self.function
        owner = function.extra.get("self") or {"type": "made", "class": function.owner}
        parameters = [Parameter("self", owner)] * bool(function.owner) + function.signature.parameters
        pre = [node for text in self.conditions.pre if (node := syntax.expression(text, self.grammar))]
        # A function of `*sequences` alone is not meant to be called with nothing to work on.
        is_variadic = all(each.optional for each in function.signature.parameters) and self.grammar == "python"
        builder = Builder(
            function, javascript=self.grammar != "python", fewest=2 * (is_variadic and not self.is_stated)
        )
        shape = builder.arguments(
            narrowed(function, parameters, pre, named_constants(self.document.root) if pre else {})
        )
        self.omitted = builder.omitted
        return shape

    def examples(self, shape: Record, calls: list[dict[str, Any]] | None = None) -> list[Arguments]:
        simplest, found = shape.edges(1)[0], []
        for call in self._calls if calls is None else calls:
            adopted = {name: shape.fields[name].adopt(encode(v)) for name, v in call.items() if name in shape.fields}
            example = shape.adopt(simplest | {name: v for name, v in adopted.items() if v is not MISFIT})
            if example is not MISFIT and example not in found:
                found.append(example)
        return found[:_MOST_EXAMPLES]

    def constants(self) -> list[Any]:
        found = list(constants(self.node)) if self.node else []
        for text in (*self.conditions.pre, *self.conditions.post):
            found += constants(node) if (node := syntax.expression(text, self.grammar)) else ()
        doc = f"{self.function.signature.doc}\n{self.function.extra.get('module_doc', '')}"
        found += list(examples.documented_constants(doc, self.grammar))[:60]
        if self.grammar != "python" or len(self.document.lines) < 150:  # a Python worker finds those that matter
            found += list(constants(self.document.root))[:150]
        if self.grammar != "python" and re.search(r"= \{\}[^\0]*\w\[[a-z]", self.source):
            found.append("constructor")  # a key that every plain object already has
        return found


def _is_near(file: Path) -> bool:
    """Whether a file outside any project lies just under the working folder, as `src/` does beside `tests/`."""
    return Path.cwd() in file.parents[:2] and Path.cwd() != Path.home()
