"""Walks one passage, and notes what each sentence says."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from polygraph.changes.diff.contract import Entry, Example
from polygraph.changes.diff.ledger import details, examples, phrases
from polygraph.changes.diff.ledger.blocks import Block
from polygraph.changes.diff.ledger.clauses import Declaration, Force, declaration, is_chore, keeping
from polygraph.changes.diff.ledger.examples import Shown, Tense
from polygraph.changes.diff.ledger.names import called, is_private, names_in, resolve
from polygraph.changes.diff.ledger.text import Text
from polygraph.core.change import Claim, ClaimKind, Source

_MOST_EXAMPLES = 50


@dataclass
class Said:
    """An entry, and what decides its fate once all the passages are read."""

    entry: Entry
    force: Force = Force.STRONG
    is_title: bool = False
    #: For a kept claim that may be about one item among several: that item's names.
    item: list[str] | None = None

    @property
    def declares(self) -> bool:
        return self.entry.claim.kind in ("changed", "mended")


@dataclass
class Reader:
    source: Source
    known: Collection[str]
    #: The names in the title, for a sentence that has none and follows none.
    subject: list[str] = field(default_factory=list)
    #: In a bot's text, only versions are read.
    is_bot: bool = False
    said: list[Said] = field(default_factory=list)
    #: Whether it takes back what a refactor implies.
    has_doubt: bool = False
    #: Whether its title is of docs, tests or the like.
    is_quiet: bool = False
    #: What a title that no rule reads would declare, should the text go on to say "no other changes".
    unread_title: Said | None = None
    _is_in_body: bool = False
    _heading: str = ""
    _section: list[str] = field(default_factory=list)
    _topic: list[str] = field(default_factory=list)
    _parents: list[tuple[int, list[str]]] = field(default_factory=list)
    #: What the last heading or introduction says of the examples under it.
    _tense: Tense = ""
    _shown: dict[str, tuple[Shown, str, Said | None]] = field(default_factory=dict)

    def _add(self, kind: ClaimKind, text: str, names: list[str] | None = None, force: Force = Force.STRONG) -> Said:
        self.said.append(Said(Entry(Claim(kind, text, self.source), list(dict.fromkeys(names or []))), force))
        return self.said[-1]

    def _imply(self, text: str, item: list[str] | None) -> None:
        said = self._add("kept", text)
        said.entry.claim.implied = said.entry.is_relative = True
        said.item = item

    def _since(self, start: int, *kinds: ClaimKind) -> list[Said]:
        return [each for each in self.said[start:] if each.entry.claim.kind in kinds]

    def title(self, line: str) -> None:
        prefix = phrases.PREFIX.match(line)
        assert prefix
        kind, scope, start = (prefix[1] or "").lower(), prefix[2] or "", len(self.said)
        text, whole = Text.of(line[prefix.end() :]).cut(0, 300), Text.of(line).raw[:300]
        self.is_quiet = kind in phrases.QUIET_TYPES or scope in phrases.QUIET_TYPES
        if self.is_quiet:
            return
        labels = [name for each in (*re.split(", ?", scope), prefix[1] or "") if (name := resolve(each, self.known))]
        self.subject = self._topic = names_in(text, self.known) or labels
        self._sentence(text, whole, is_title=True)
        is_chore_named = is_chore(
            re.sub(r"(?i)^(?:fix|add|correct|update|remove|improve)\w* ", "", text.words), self.subject
        )
        is_fix = (
            kind in phrases.FIX_TYPES or bool(prefix[3]) or self.source == "issue" or text.words.startswith("Revert ")
        )
        if is_fix and not is_chore_named and not self._since(start, "changed", "mended", "bumped", "faster"):
            is_crash = self.source == "issue" and re.search(examples.EXCEPTION, text.raw)
            if self.source != "issue" or not (phrases.TIDY.search(text.words) or text.words.endswith("?")):
                self._declare(text, whole, Declaration(Force.STRONG, self.subject), is_mend=bool(is_crash))
        changes = self._since(start, "changed", "mended")
        for each in changes:
            each.entry.names = each.entry.names or list(labels)
            each.force = Force.STRONG if is_fix else each.force
            each.is_title = True
        self.is_quiet = is_chore_named and not changes
        self.has_doubt |= bool(prefix[3])
        if re.search(r"\[NFCI?\]", prefix[0]) or kind == "nfc":
            self._add("kept", whole).item = self.subject
        is_bump = self._since(start, "bumped") or details.BUMPS_MANY.search(text.words)
        is_routine = is_bump and not re.search(
            r"(?i)\b(?:to (?:fix|get|pick)|for the fix|and (?:adapt|migrate))", whole
        )
        renamed = re.match(r"(?i)renam\w+ `?([\w.]+)", text.raw)
        is_tidy = bool(phrases.TIDY.search(text.words) or (renamed and is_private(renamed[1])))
        # "Deduplicate tags" and "Extract the year" may be features.
        if re.match(r"(?i)(?:de-?dup|extract|remove duplicate)", text.words) and not re.search(_OF_CODE, text.words):
            is_tidy = is_tidy and bool(self.subject) and not re.search(r"(?<!§) (?:in|from) ", text.words)
        is_mixed = any(each.force is Force.STRONG for each in changes)
        if not (
            changes
            or is_tidy
            or is_bump
            or is_chore_named
            or kind in phrases.TIDY_TYPES
            or phrases.HOW.match(text.words.lstrip("§: "))
        ):
            entry = Entry(Claim("changed", whole, self.source), list(self.subject))
            details.describe(entry, text)
            self.unread_title = Said(entry, is_title=True)
        if kind in phrases.TIDY_TYPES or (
            not is_mixed and (is_routine or (is_tidy and (not is_fix or is_chore_named)))
        ):
            self._imply(whole, self.subject if self.source == "commit" else None)

    def read(self, block: Block) -> None:
        self._is_in_body = True
        if block.kind == "table":
            self._table(block.rows)
        elif block.kind == "code":
            self._code(block)
        else:
            self._prose(block, Text.of(block.text))

    def _prose(self, block: Block, text: Text) -> None:
        names = names_in(text.cut(0, 300), self.known)
        is_label = block.kind == "paragraph" and len(text.words) < 60 and re.fullmatch(r"[\w§ ,'/-]+[:?]", text.words)
        if block.kind == "heading" or (is_label and len(text.words.split()) < 4) or text.words.endswith("change?"):
            self._heading, self._tense, self._parents = text.words.rstrip(":"), examples.tense(text.words), []
            self._section = names or (self._section if self._tense or is_label else [])
            if len(text.words.split()) < 3 and not phrases.KEPT.search(text.words):
                return
            if phrases.CHANGE_SECTION.search(self._heading) or phrases.KEPT_SECTION.search(self._heading):
                return
        if block.kind == "paragraph":
            self._parents = [(-1, names)] if text.words.endswith(":") else []
        self._parents = [each for each in self._parents if each[0] < block.indent or block.kind == "paragraph"]
        above = next((each for _, each in reversed(self._parents) if each), self._section)
        is_going_on = block.kind == "paragraph" and re.match(r"(?i)(?:it|now|this)\b", text.words)
        self._topic = above or (self._topic if is_going_on else []) or self.subject
        if block.kind in ("bullet", "ticked"):
            self._parents.append((block.indent, names))
        if phrases.NONE.match(text.words) and phrases.KEPT_QUESTION.search(self._heading) and self.source != "issue":
            self._add("kept", f"{self._heading}: {text.raw}".replace("?:", "?")).item = []
            return
        for sentence in text.sentences():
            start = len(self.said)
            self._sentence(sentence, sentence.raw, block=block)
            for each in self._since(start, "changed", "mended"):
                each.entry.names = each.entry.names or list(above)
        if block.kind == "paragraph" or text.words.endswith(":"):
            *_, last = [text, *text.sentences()]
            self._tense = examples.tense(last.words) if last.words.endswith(":") else examples.tense(self._heading)

    def _sentence(self, sentence: Text, whole: str, block: Block | None = None, *, is_title: bool = False) -> None:
        for bump in details.bumps(sentence.raw) if self.source != "issue" else ():
            if bump[0] not in self.known or "." in bump[2]:
                self._add("bumped", whole).entry.bump = bump
        if self.is_bot and not is_title:
            return
        is_idle = bool(phrases.IDLE_SECTION.search(self._heading))
        shown = [] if is_idle else list(examples.in_sentence(sentence, self.known, self._tense))
        if self.source == "issue":
            for each in shown:
                self._show(each, whole, None)
            return
        self.has_doubt |= bool(phrases.DOUBT.search(sentence.words))
        first = len(self.said)
        for at, clause in sentence.split(phrases.CLAUSE):
            is_passing, count = details.passing(clause)
            if is_passing:
                self._add("tests", whole).entry.count = count
            if is_idle:
                if block and block.kind == "paragraph" and "test" in self._heading.lower():
                    self._keep(clause, whole, block)
                continue
            own = [each for each in shown if at <= each.at < at + len(clause.raw)]
            start = len(self.said)
            self._clause(clause, whole, block, own)
            for each in own:
                self._show(each, whole, next(iter(self._since(start, "changed", "mended", "kept")), None))
            self._topic = names_in(clause, self.known) or self._topic
        self._join(first)

    def _join(self, start: int) -> None:
        """The clauses of one sentence about the same names make one claim."""
        changes = self._since(start, "changed", "mended")
        for each in changes[1:]:
            if each.entry.names == changes[0].entry.names:
                absorb(changes[0].entry, each.entry)
                changes[0].force = max(changes[0].force, each.force)
                self.said[start:] = [other for other in self.said[start:] if other is not each]
                for key, (shown, text, owner) in self._shown.items():
                    self._shown[key] = shown, text, changes[0] if owner is each else owner

    def _keep(self, clause: Text, whole: str, block: Block | None) -> Said | None:
        if not (kept := keeping(clause, self.known)):
            return None
        said = self._add("kept", whole, kept.names)
        said.entry.is_relative = kept.is_relative
        is_aside = block and (block.kind != "paragraph" or self._section) and self._topic is not self.subject
        own = names_in(clause.cut(0, kept.at), self.known)
        is_of_refactor = phrases.TIDY.search(clause.words) or phrases.WHOLE.search(clause.words)
        if not kept.names and not kept.is_relative:
            if own or is_aside:
                said.item = own or self._topic
            elif self.source == "commit":
                said.item = self.subject
            elif is_of_refactor or (block and block.kind == "ticked"):
                said.item = []
        return said

    def _clause(self, clause: Text, whole: str, block: Block | None, shown: list[Shown]) -> None:
        words = clause.words
        is_faster, factor = details.speed(clause)
        if is_faster and not phrases.UNDONE.search(words):
            entry = self._add("faster", whole, names_in(clause, self.known) or self._topic).entry
            entry.factor, entry.sizes = factor, details.sizes(clause.raw)
        if block and phrases.WHOLE.search(words) and not re.search(r"(?i)\b(?:and|plus) (?:\w+ ){0,2}fix", whole):
            is_rest = phrases.THE_REST.search(words)
            self._imply(whole, None if is_rest else self.subject if self.source == "commit" else [])
        if phrases.ONLY_CHANGE.search(words) or phrases.NOTHING_MORE.match(words):
            self._add("kept", whole).entry.is_relative = True
            if phrases.NOTHING_MORE.match(words):
                return
        if kept := keeping(clause, self.known):
            self._around(clause, kept.at, whole, block)
            return
        names = names_in(clause, self.known)
        is_listed = block and block.kind == "bullet" and (phrases.KEPT_SECTION.search(self._heading))
        if (phrases.STILL.search(words) or is_listed) and not phrases.NOW.search(words):
            is_of_code = not (phrases.ABOUT_CHORES.match(words) or phrases.NOT_BEHAVIOUR.search(words))
            is_said = is_listed or re.search(r"still|continue", words)
            if (names or self._topic) and not shown and is_of_code and is_said:
                entry = self._add("kept", whole, names or self._topic).entry
                entry.is_relative = not (is_listed and re.fullmatch(r"[§, ]+(?:and §+)?", words))
                details.describe(entry, clause)
            for each in shown:
                each.outcomes = {"same": next(iter(each.outcomes.values()), "")}
            return
        found = declaration(clause, self.known)
        if not found and names and any(each.declares for each in self.said[-20:]) and not phrases.UNDONE.search(words):
            follows = phrases.FOLLOWS.match(words) and re.search(rf"{phrases.DOES}|changes", words)
            if (follows and not phrases.HOW.match(words.rpartition("§ ")[2])) or phrases.AFFECTS.search(words):
                found = Declaration(Force.STRONG, names)
        if not found and block and block.kind != "heading" and phrases.CHANGE_SECTION.search(self._heading):
            is_denial = re.match(r"(?i)\W*(?:no|none|n/a|not|there)\b", words)
            if (names or block.kind == "bullet") and not (is_denial or is_chore(words) or is_faster):
                found = Declaration(Force.STRONG, names[:1], is_sequel=False)
        is_boilerplate = block and block.kind == "ticked" and not names
        if found and not is_boilerplate and not (is_faster and found.force is Force.WEAK):
            self._declare(clause, whole, found)

    def _around(self, clause: Text, at: int, whole: str, block: Block | None) -> None:
        """A clause that keeps behaviour may declare a change before that, or an exception after it."""
        if exception := phrases.EXCEPT.search(clause.words, at):
            rest, clause = clause.cut(exception.end()), clause.cut(0, exception.start())
            names = names_in(rest, self.known)
            told = declaration(rest, self.known) or Declaration(Force.STRONG, names)
            if names or not re.match(r"(?i)th(?:e|is|at|ose|ese)\b(?: \w+){0,2}\W*$", rest.words):
                self._declare(rest, whole, replace(told, force=Force.STRONG))
        has_declared = False
        for joint in reversed(list(phrases.JOINT.finditer(clause.words[: at + 1] + clause.words[at + 1 : at + 8]))):
            found = declaration(clause.cut(0, joint.start()), self.known) if joint.start() <= at else None
            if found and found.force is Force.STRONG:
                self._declare(clause.cut(0, joint.start()), whole, found)
                clause, has_declared = clause.cut(joint.end()), True
                break
        said = self._keep(clause, whole, block)
        if said and (exception or (has_declared and not said.entry.names)):
            said.entry.is_relative, said.item = True, None

    def _declare(self, clause: Text, whole: str, found: Declaration, *, is_mend: bool = False) -> None:
        words = clause.words
        names = found.names or (self._topic if found.is_sequel else [])
        is_raising = re.search(r"(?i)(?:\bnow |^)(?:\w+ly )?(?:raise|throw)s?\b", words)
        is_avoided = re.search(examples.EXCEPTION, clause.raw) and re.match(r"(?i)\W*(?:fix|avoid|prevent)", words)
        is_mend = is_mend or bool(phrases.MENDS.search(words) or phrases.STOPS_RAISING.search(words) or is_avoided)
        last = self.said[-1].entry if self.said else None
        if last and last.claim.kind in ("changed", "mended") and not found.names and re.search(r"instead\W*$", words):
            details.describe(last, clause)  # "It raised on an empty list. Return 0 instead."
            return
        # In the body of a refactor, "Fixes the warning" and "Allows for more formats" are seldom about callers.
        force = found.force if names or is_mend or not self._is_in_body else Force.WEAK
        entry = self._add("mended" if is_mend and not is_raising else "changed", whole, names, force).entry
        details.describe(entry, clause)
        entry.aspects = found.aspects or entry.aspects

    def _code(self, block: Block) -> None:
        if self.is_bot:
            return
        summary = re.search(r"(?m)^[= ]*(?:Tests:? +)?\d+ passed\b.*", block.text)
        if summary and self.source != "issue" and self._tense != "before":
            is_passing, count = details.passing(Text.of(summary[0][:200]))
            if is_passing:
                is_part = re.search(r"pytest .*(?:\.py|-k )|deselected", block.text)
                self._add("tests", summary[0].strip("= ")[:200]).entry.count = None if is_part else count
        for each in examples.in_code(block.text, block.language, self.known, self._tense):
            self._show(each, "", None)

    def _table(self, rows: list[list[str]]) -> None:
        header, *body = [[Text.of(cell[:600]) for cell in row] for row in rows]
        tenses = [_column(cell.raw) for cell in header]
        timings = []
        for row in body:
            whole = " | ".join(cell.raw for cell in row)[:600]
            cells = {when: cell for when, cell in zip(tenses, row, strict=False) if when}
            if bump := details.bump_in_row([cell.raw for cell in header], [cell.raw for cell in row]):
                self._add("bumped", whole).entry.bump = bump
                continue
            if self.is_bot:
                continue
            names = names_in(row[0], self.known)
            old, new = (details.duration(cells[when].words) if when in cells else None for when in ("before", "after"))
            shown = next((each for cell in row[:2] for each in examples.in_sentence(cell, self.known)), None)
            if old and new and not re.search(r"(?i)time-?out|delay|default", whole):
                timings.append((old / new, names, details.sizes(row[0].raw), whole))
            elif shown and cells:
                shown.outcomes = {when: _cell(cell) for when, cell in cells.items()}
                texts = [cell.raw.strip("`") for cell in cells.values()]
                if len(texts) > 1 and (texts[0] == texts[1] or examples.tense(row[-1].words) == "same"):
                    shown.outcomes = {"same": shown.outcomes.get("before", "")}
                self._show(shown, whole, None)
            elif {"before", "after"} <= cells.keys() and self.source != "issue":
                is_visible = any(_is_behaviour(cell) for cell in cells.values()) and not _METRIC.search(row[0].words)
                is_same = cells["before"].raw == cells["after"].raw or examples.tense(cells["after"].words) == "same"
                if is_visible and not is_same and (names or self._topic or self.subject):
                    entry = self._add("changed", whole, names or self._topic or self.subject).entry
                    details.describe(entry, row[0])
            elif self.source != "issue":
                self._topic = names or self._section
                for cell in row[1:]:
                    self._sentence(cell, whole, Block("bullet"))
        for factor, names, sizes, whole in timings:
            if factor > 1.2 and self.source != "issue":
                entry = self._add("faster", whole, names or self._topic or self.subject).entry
                entry.factor, entry.sizes = round(factor, 2), sizes

    def _show(self, shown: Shown, text: str, owner: Said | None) -> None:
        """One call may be shown twice, under Before and under After."""
        key = "\n".join(line for line in shown.code.split("\n") if not re.match(r"import |from ", line))
        if earlier := self._shown.get(key):
            for when, value in shown.outcomes.items():
                is_disputed = earlier[0].outcomes.get(when) not in (None, "", value)
                earlier[0].outcomes[when] = "" if is_disputed else value
            self._shown[key] = earlier[0], earlier[1] or text, earlier[2] or owner
        elif len(self._shown) < _MOST_EXAMPLES:
            self._shown[key] = shown, text, owner

    def finish(self, earlier: list[Said], passage: str) -> None:
        """Gives each example to the claim that it illustrates. One that shows a difference is a claim itself."""
        nameless = next((each for each in (*earlier, *self.said) if each.declares and not each.entry.names), None)
        steps = {shown.code.rpartition("\n")[0] for shown, _, _ in self._shown.values()}
        for shown, text, owner in self._shown.values():
            if shown.code in steps and not shown.outcomes:
                continue
            name = called(shown.code, self.known)
            if not name:
                name = next(filter(None, (called(line, self.known) for line in shown.code.split("\n")[::-1])), None)
            if not name:
                continue
            outcomes = shown.outcomes
            before, after = outcomes.get("before", ""), outcomes.get("after", "")
            if self.source == "issue" and "expected" not in passage.lower():
                after = ""
            call = shown.code.rpartition("\n")[2]
            text = text or f"`{call}`" + f": `{before or '?'}` -> `{after or '?'}`" * bool(before or after)
            if "same" in outcomes or (before and before == after) or (owner and owner.entry.claim.kind == "kept"):
                if self.source != "issue":
                    value = outcomes.get("same") or (before if before == after else "")
                    entry = (
                        owner if owner and owner.entry.claim.kind == "kept" else self._add("kept", text, [name])
                    ).entry
                    entry.is_relative |= bool(entry.names)
                    entry.examples.append(Example(shown.code, value, value))
                continue
            is_difference = {"before", "after"} <= outcomes.keys() and (before or after)
            changes = [each for each in (*earlier, *self.said) if each.declares]
            owner = owner or next((each for each in changes[::-1] if _is_about(each.entry, name)), None)
            if not owner and not is_difference:
                owner = nameless
            if not owner and (is_difference or self.source == "issue"):
                is_mend = before.startswith("raises") and not after.startswith("raises")
                owner = self._add("mended" if is_mend else "changed", text, [name])
            if owner:
                owner.entry.examples.append(Example(shown.code, before, after))
                owner.entry.names += [name] * (not _is_about(owner.entry, name))
                owner.force = Force.STRONG if is_difference else owner.force


_OF_CODE = r"(?i)\b(?:helpers?|functions?|methods?|logic|code|class|module|constants?|common|shared|into|branch\w*)\b"
_METRIC = phrases.either(
    r"\b(?:lines|loc|complexity|coverage|tests?|size|memory|allocations|calls|time|branches|ops)\b"
)


def _is_about(entry: Entry, name: str) -> bool:
    return any(each.rpartition(".")[2] == name.rpartition(".")[2] for each in entry.names)


def _column(title: str) -> Tense:
    if re.fullmatch(r"(?i)`?(?:main|master|base|current)`?(?: \w+)?", title):
        return "before"
    return "after" if re.fullmatch(r"(?i)pr|branch|head", title) else examples.tense(title)


def _cell(cell: Text) -> str:
    return examples.outcome(re.sub(r"(?i)^returns? |[ \u2705\u274c]+$", "", cell.raw))


def _is_behaviour(cell: Text) -> bool:
    return bool(_cell(cell) or (phrases.VISIBLE.match(cell.words) and not phrases.HOW.match(cell.words)))


def absorb(entry: Entry, other: Entry) -> None:
    """Adds what another statement of the same claim says."""
    entry.examples += [each for each in other.examples if each not in entry.examples]
    entry.literals += [each for each in other.literals if each not in entry.literals]
    entry.exceptions += [each for each in other.exceptions if each not in entry.exceptions]
    entry.sizes = sorted({*entry.sizes, *other.sizes})
    entry.inputs |= other.inputs
    entry.aspects |= other.aspects
