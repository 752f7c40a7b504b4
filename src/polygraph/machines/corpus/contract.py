"""A contract: which fields of a system's state are observed, its actions, and the values that they carry."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.evidence import Location
from polygraph.core.files import read_text, shown
from polygraph.core.parsing import finite, require_shallow
from polygraph.machines.corpus.equality import json_equal, spellings

#: A contract may say which format it is in. One that does not is in the first.
CONTRACT_FORMAT = 1
_LITERAL = r"""(?:'[^']*'|"[^"]*"|-?\d+(?:\.\d+)?|true\b|false\b|null\b|boolean\b)"""
#: Such as `enum: 'a' | 'b' (a remark)`. Anything that may allow more values is not one.
_UNION = re.compile(rf"\s*(?:enum:?\s*)?({_LITERAL}(?:\s*\|\s*{_LITERAL})*)\s*(?:$|[(\u2013\u2014]|- |//)")


@dataclass(frozen=True)
class SpecialRule:
    """A case that the contract singles out. Its name is also the reason that a refusal is expected to give."""

    name: str
    when_state: Any = None
    when_action: Any = None


@dataclass
class Contract:
    file: str
    #: Each observed field, with its type in free text.
    fields: dict[str, str]
    #: For each action: the fields of its data, each with its type in free text.
    actions: dict[str, dict[str, str]]
    #: The field that names the mode that the system is in.
    control: str
    first_state: dict[str, Any] | None = None
    #: For each action and field, the values to try.
    domains: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    #: The values of the control field at which nothing more need happen.
    endings: list[Any] = field(default_factory=list)
    special_rules: list[SpecialRule] = field(default_factory=list)
    #: The rules file that it names.
    invariants: Path | None = None
    text: str = ""

    def ends(self, state: dict[str, Any]) -> bool:
        ways = spellings(state[self.control]) if self.control in state else []
        return any(json_equal(way, ending) for way in ways for ending in self.endings)

    def locate(self, *words: str) -> Location:
        """The line of the last of some keys or strings, each sought from the one before."""
        at = _offset(self.text, words)
        line = self.text.count("\n", 0, at) + 1
        return Location(self.file, line, self.text.split("\n")[line - 1].strip()[:160])


def listed_values(type_text: str) -> list[Any] | None:
    """The values of a type that lists them all, such as `'ok' | 'declined'` or `boolean`."""
    if not (union := _UNION.match(type_text)):
        return None
    values: list[Any] = []
    for word in re.findall(_LITERAL, union[1]):
        is_number = word[-1].isdigit()
        try:
            values += [False, True] if word == "boolean" else [word[1:-1] if word[0] in "'\"" else json.loads(word)]
        except ValueError:
            return None
        if is_number and word == union[1]:  # such as `0 (or more)`
            return None
    return values


def _offset(text: str, words: tuple[str, ...]) -> int:
    at = 0
    for word in words:
        at = max(at, text.find(json.dumps(word, ensure_ascii=False), at))
    return at


def read_contract(path: Path) -> Contract:
    """Keys that it does not know are left alone."""
    text, file = read_text(path), shown(path)

    def refuse(message: str, remedy: str, *words: str) -> Refusal:
        return Refusal("bad-contract", message, remedy, file, text.count("\n", 0, _offset(text, words)) + 1)

    try:
        given = json.loads(text, parse_float=finite, parse_constant=lambda n: {"$": "float", "value": str(float(n))})
        require_shallow(given, text)
    except (ValueError, RecursionError) as error:
        message = f"The contract is not valid JSON: {getattr(error, 'msg', error)}."
        raise Refusal("bad-contract", message, "Mend the syntax.", file, getattr(error, "lineno", None)) from None
    if not isinstance(given, dict):
        raise refuse("The contract is not a JSON object.", "Give one with `stateKeys` and `actions`.")
    if type(version := given.get("format")) is int and version > CONTRACT_FORMAT:
        raise newer_format("contract", version, file)

    def part(key: str, kind: type, example: str, *, required: bool = False) -> Any:
        value = given.get(key)
        if (value is None and not required) or (isinstance(value, kind) and (value or not required)):
            return value or kind()
        problem = "is missing" if value is None else "is empty" if isinstance(value, kind) else "has the wrong shape"
        raise refuse(f"`{key}` {problem}.", f'Write it as in "{key}": {example}.', key)

    fields = {}
    for key in part("stateKeys", list, '["status", "retries"]', required=True):
        name, kind = (key.get("name"), key.get("type")) if isinstance(key, dict) else (key, "")
        if not isinstance(name, str):
            raise refuse("An entry of `stateKeys` has no name.", 'Write "status" or {"name": "status"}.', "stateKeys")
        fields[name] = kind if isinstance(kind, str) else ""

    actions = {}
    for name, about in part("actions", dict, '{"PAY": {"dataFields": {"amount": "number"}}}', required=True).items():
        data = (about.get("dataFields") or about.get("data") or {}) if isinstance(about, dict) else about or {}
        if not isinstance(data, dict):
            remedy = f'Write it as in "{name}": {{"dataFields": {{"amount": "number"}}}}.'
            raise refuse(f"The fields of `{name}` are not an object.", remedy, "actions", name)
        actions[name] = {key: kind if isinstance(kind, str) else "" for key, kind in data.items()}

    domains = part("dataDomain", dict, '{"PAY": {"amount": [1, 500]}}')
    for name, lists in domains.items():
        if not isinstance(lists, dict) or not all(isinstance(values, list) for values in lists.values()):
            remedy = f'List the values of each field, as in "{name}": {{"amount": [1, 500]}}.'
            raise refuse(f"The domain of `{name}` is not an object of lists.", remedy, "dataDomain", name)

    special = [
        SpecialRule(str(rule.get("name")), rule.get("whenState"), rule.get("whenAction"))
        for rule in part("specialRules", list, '[{"name": "no-second-charge"}]')
        if isinstance(rule, dict)
    ]
    invariants = part("invariants", str, '"invariants.mjs"')
    return Contract(
        file,
        fields,
        actions,
        part("terminalKey", str, '"status"') or next(iter(fields)),
        part("initState", dict, '{"status": "new"}') or None,
        domains,
        part("terminalStates", list, '["done"]'),
        special,
        path.parent / invariants if invariants else None,
        text,
    )
