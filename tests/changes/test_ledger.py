"""Descriptions and the claims in them. The descriptions and their answers were written by a model.

A claim is written as its kind and its names. `implied` is an implied `kept`, and `rest` a stated, relative one.
"""

# ruff: noqa: E501
import pytest

from polygraph.changes.diff.contract import Passage
from polygraph.changes.diff.ledger import read_claims, snippets

KNOWN = {
    *[
        "parse",
        "parse_date",
        "wrap",
        "clamp",
        "total",
        "mean",
        "chunk",
        "format_price",
        "to_roman",
        "page",
        "split",
        "formatBytes",
        "normalize",
    ],
    *["Cart", "Cart.add", "Cart.total", "add", "Cache", "Cache.get", "get", "_scan", "_round", "MAX_ITEMS", "order"],
}


def read(text, *others):
    title, _, body = text.partition("\n\n")
    return read_claims([Passage("title", title), Passage("description", body), *others], KNOWN)


def brief(entries):
    def kind(entry):
        return "implied" if entry.claim.implied else "rest" if entry.is_relative else entry.claim.kind

    return {" ".join([kind(entry), *entry.names]) for entry in entries}


def table(text):
    rows = [line.rpartition(" => ") for line in text.strip().split("\n")]
    return [(said.replace(" // ", "\n\n").replace(" / ", "\n"), set(filter(None, claims.split("; "))) - {"-"}) for said, _, claims in rows]  # fmt: skip


SENTENCES = """
No behaviour change. => kept
No functional changes intended. => kept
There should be no user-visible changes. => kept
No API or behavior changes. => kept
No change in behaviour. => kept
This doesn't change any observable behavior. => kept
This does not introduce any functional changes. => kept
Behaviour is exactly the same. => kept
Behavior should be identical. => kept
Output is byte-for-byte identical. => kept
The results are the same as before. => kept
It behaves exactly as before. => kept
Functionally equivalent to the old loop. => kept
Same inputs, same outputs. => kept
Callers won't notice. => kept
NFC. => kept
It is a drop-in replacement. => kept
**Behavior change:** none => kept
Zero behavioural impact. => kept
Semantics are preserved. => kept
Public API and behavior unchanged. => kept
Rewrote `wrap` without changing its behaviour. => kept
Rewrote `wrap` with a generator, output is unchanged. => kept
Style-only cleanup of `wrap` and `chunk`. => implied
This is a pure refactor. => implied
Purely cosmetic. => implied
`wrap` is unchanged. => kept wrap
`wrap`, `chunk` and `mean` are unaffected. => kept wrap chunk mean
The output of `format_price` is the same. => kept format_price
No behaviour change in `Cart.add`. => kept Cart.add
`clamp` behaves exactly as before. => kept clamp
No other changes. => rest
Nothing else is affected. => rest
Otherwise the same. => rest
Everything else works as before. => rest
All other inputs behave as before. => rest
Existing behaviour is preserved. => rest
Apart from that, behaviour is unchanged. => rest
Results for valid input are unchanged. => rest
No behaviour change, except that `mean` now raises on empty input. => rest; changed mean
The only behaviour change is that `wrap` keeps trailing spaces. => rest; changed wrap
`mean` now skips `None`, with no other behaviour changes. => rest; changed mean
`mean` now skips `None` and is otherwise unchanged. => rest; changed mean
`mean` now skips `None`, but `total` is unchanged. => kept total; changed mean
This is not a pure refactor. => -
This may change behaviour. => -
This is not behaviour-preserving. => -
The output is not identical. => -
The results are no longer the same. => -
I am not sure that behaviour is unchanged. => -
Is the behaviour unchanged? => -
Behaviour is mostly the same. => -
This is backwards compatible. => -
No breaking changes. => -
The signature of `wrap` is unchanged. => -
The tests are unchanged. => -
`setup.cfg` is untouched. => -
No changes to the docs. => -
Strings are converted to NFC. => -
The old summary said "no behaviour change". => -
Both branches did the same thing. => -
`mean` no longer builds a temporary list. => -
`parse` now uses a dict. => -
`parse` now calls `_scan`. => -
`wrap` now returns early. => -
`wrap` is now a one-liner. => -
`wrap` is now much simpler. => -
`Cart.total` now delegates to `_round`. => -
`parse` now lives next to its callers. => -
`parse` now has type hints. => -
`chunk` is now O(n). => -
The pattern is now compiled once. => -
The guard is no longer needed. => -
`_scan` is used to find the end of a token. => -
The tests now cover `wrap`. => -
I inverted a condition. => -
Touches `wrap` and `chunk`. => -
`wrap` returns a list of lines. => -
`parse` already raises on bad input. => -
Fix typo. => -
Fix a typo in the `wrap` docstring. => -
Fixes lint errors. => -
Fix flaky test. => -
Add a test for `clamp`. => -
Adds regression tests for the crash. => -
Remove redundant checks from `parse`. => -
Removed dead code. => -
Remove the unused `_scan`. => -
Remove the `isinstance` check from `parse`. => -
Add a `_round` helper. => -
Add a cache to `parse`. => -
Covered by the existing tests. => -
A follow-up could make `wrap` reject tabs. => -
This does not fix the crash in `parse`. => -
Fixes #12. => -
`total` now ignores negative levels. => changed total
total now ignores refunds. => changed total
The total now includes tax. => changed
`wrap` no longer drops the last word. => changed wrap
`format_price` now uses banker's rounding. => changed format_price
`parse` now rejects tabs, like `split`. => changed parse
`Cart.total` now rounds down, using `_round`. => changed Cart.total
`wrap` and `chunk` now accept tuples. => changed wrap chunk
`add` on `Cart` now merges equal items. => changed Cart.add
`shop.cart.Cart.add()` now returns the cart. => changed Cart.add
Now `clamp` raises `ValueError` if the bounds are swapped. => changed clamp
`Cache.get` returns `None` instead of the default. => changed Cache.get
`MAX_ITEMS` is now 50. => changed MAX_ITEMS
I looked at `wrap`. It now keeps blank lines. => changed wrap
Reworks `mean`. Empty lists are now rejected. => changed mean
`wrap` now trims lines. This also affects `page`. => changed wrap; changed page
`wrap` now uses a list; `page` now starts at 1. => changed page
`parse` no longer crashes on empty input. => mended parse
`mean` used to raise `ZeroDivisionError` for an empty list. => mended mean
`split` hung on a trailing comma. => mended split
`normalize` has been removed. => changed normalize
`wrap` still raises on a width of zero. => rest wrap
All 42 tests pass. => tests
The test suite is green. => tests
Make sure that the tests pass. => -
Two tests do not pass yet. => -
`chunk` is now twice as fast. => faster chunk
This is not faster. => -
It makes the tests faster. => -
"""

TITLES = """
refactor: split the parser => implied
refactor(cart)!: new constructor => changed
style: run black => implied
perf: cache the compiled pattern => implied
Clean up wrap => implied
Tidy imports => implied
Parser cleanup => implied
Extract a helper from parse_date => implied
Inline _round => implied
Rename `_scan` to `_next_token` => implied
Add type hints => implied
Remove dead code => implied
Speed up `chunk` => implied; faster chunk
[NFC] Reorder the methods => kept
Simplify `wrap` and fix the crash in `page` => mended page
Refactor `wrap` // This may change behaviour for tabs. => -
Refactor `wrap` // `wrap` now rejects tabs. => implied; changed wrap
Refactor `wrap` // - Return early when the text is empty / - Skip the second pass / - Handle both cases in one branch => implied
Simplify `mean` // Skip empty groups up front. No behaviour change. => implied; kept
Fix `wrap` // Also tidied the imports. => changed wrap
Fix `wrap` // The rest is a refactor. => changed wrap; implied
Fix `wrap` // - Simplify `chunk` (no behaviour change) => changed wrap; rest chunk
Deduplicate tags => -
Update wrap.py => -
Use a deque in `chunk` => -
WIP => -
docs: fix the example for `wrap` => -
test: add cases for parse_date => -
fix: typo in README => -
fix(ci): pin the runner => -
Fix parse_date for leap days => changed parse_date
Fix off-by-one in pagination => changed
Fix off-by-one in page => changed page
Fix the order of the columns => changed
Sort the list in order => changed
Fix rounding of refunds // `format_price` now rounds half up. => changed format_price
fix(wrap): keep the indentation => changed wrap
fix: handle None in formatBytes => changed formatBytes
feat: weeks and months => changed
Add support for ISO weeks => changed
Add `to_roman` => changed to_roman
Add a `strict` option to `parse` => changed parse
Make clamp accept floats => changed clamp
Handle empty input in mean => changed mean
Remove `normalize` => changed normalize
Rename `split` to `chunk` => changed split chunk
Deprecate `normalize` => changed normalize
Fix crash in `parse` on empty input => mended parse
Avoid IndexError in `page` => mended page
Fix infinite loop in `wrap` => mended wrap
Raise ValueError in `clamp` for swapped bounds => changed clamp
Bump idna from 3.4 to 3.7 => bumped; implied
chore(deps): update dependency left-pad to v1.3.0 => bumped; implied
Update dependencies => implied
Bump version to 1.4.0 => -
Revert "Refactor wrap" => changed
Update `format_price` to show two decimals // No other changes. => changed format_price; rest
`wrap`: break long words // Nothing else changes. => changed wrap; rest
Use a deque in `chunk` // No other changes. => rest
Replace recursion with a loop in `chunk` // Equivalent to the old code. => kept
Refactor the cart // `Cart.add` now validates through a shared helper. `parse` now checks the length first. => implied
Refactor the parser // `parse` used to have three nested ifs; it now has one. => implied
Refactor the parser // Fixed the naming of two variables. This allows us to add formats later. => implied
Refactor the parser // `page` now starts at 1. => implied; changed page
Fix `mean` // `mean` crashed on an empty list. That's the only change. => changed mean; mended mean; rest
Fix `mean` // Non-empty input is not affected. => changed mean; rest
Round half up // `format_price` now rounds half up. Everything else stays as it was. => changed format_price; rest
Add `to_roman` // Existing functions are untouched. => changed to_roman; rest
Fix `parse` // Both paths now give the same result. => changed parse
Fix `parse` // This gives the same behaviour as the standard library. => changed parse
Fix `parse` // Before this change the output was the same for both flags. => changed parse
Fix crash in `parse` // No behaviour change. => mended parse; rest
Allow negative indexes in `page` // Positive indexes work as before. => changed page; rest
Migrate to Decimal // Rounding behaviour is unchanged. => -
Extract `_scan` from `parse` => implied
Clamp the numbers // `page` gives the last one instead of raising. => changed page; mended page
fix: don't count discounts twice // `Cart.total` applied the discount to each item. => changed Cart.total
Simplify `clamp` // As a side effect, swapped bounds raise `ValueError`. => implied; changed clamp
Fix import of empty files => changed
Fix type error in `mean` for None => changed mean
"""


@pytest.mark.parametrize(("text", "claims"), table(SENTENCES))
def test_a_sentence_makes_these_claims(text, claims):
    assert brief(read(f"docs: some notes\n\n{text}")) == claims


@pytest.mark.parametrize(("text", "claims"), table(TITLES))
def test_a_title_makes_these_claims(text, claims):
    assert brief(read(text)) == claims


AGENT = """Harden the pricing helpers

## Summary

This PR tightens two edge cases and tidies the module.

## Changes

### `format_price`
- Now uses a lookup table for symbols
- **Negative amounts** are now rendered in parentheses

### `mean`
- Extracted the loop into `_scan`

### Other
- Updated the README

| Call | Before | After |
|---|---|---|
| `format_price(-5)` | `'-$5.00'` | `'($5.00)'` |
| `format_price(5)` | `'$5.00'` | `'$5.00'` |

All other behavior is unchanged.

## Test plan
- [x] `pytest` \u2014 31 passed
- [ ] Verify that `mean` now rejects strings

## Follow-ups
- Fix `wrap` for tabs

\U0001f916 Generated with [Some Agent](https://example.com)

Co-Authored-By: Some Agent <agent@example.com>
"""
TEMPLATE = """Fix `clamp` for swapped bounds

<!-- Say whether this is a pure refactor. No behaviour change? Say so.
Fix `wrap`. -->
## Type of change

- [x] Bug fix (non-breaking change which fixes an issue)
- [ ] Refactoring (no functional changes,
  no API changes)

## Breaking changes

None

> No behaviour change, surely.
That is all.

## Checklist
- [x] My changes generate no new warnings
- [x] I have added tests that prove my fix is effective
"""
DEPENDABOT = """build(deps): bump idna from 3.4 to 3.7

Bumps [idna](https://example.com/idna) from 3.4 to 3.7.
<details>
<summary>Release notes</summary>
<blockquote><ul><li>Fix crash in <code>parse</code></li><li>Bump sphinx from 1.0 to 2.0</li></ul></blockquote>
</details>
<br />

Dependabot will resolve any conflicts with this PR as long as you don't alter it yourself.
- `@dependabot ignore this dependency` will close this PR and stop Dependabot creating any more
"""
RENOVATE = """Update all non-major dependencies

This PR contains the following updates:

| Package | Change | Age |
|---|---|---|
| [@scope/pad](https://example.com) ([source](https://example.com)) | [`^1.2.0` -> `^1.3.1`](https://example.com) | [![age](https://example.com/1.svg)](https://example.com) |
| [attrs](https://example.com) | `==22.1.0` -> `==23.2.0` | |

### Release Notes

<details>
<summary>scope/pad (@scope/pad)</summary>

- `wrap` now trims. Update dependency foo to v2
</details>

### Configuration

**Automerge**: Disabled by config. Please merge this manually once you are satisfied.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "claims"),
    [
        (AGENT, {"changed format_price", "rest format_price", "rest", "tests"}),
        (TEMPLATE, {"changed clamp"}),
        (DEPENDABOT, {"bumped", "implied"}),
        (RENOVATE, {"bumped", "implied"}),
        ("Work\n\n- [x] Refactoring (no functional changes)\n- [ ] Bug fix", {"kept"}),
        ("Work\n\n## Behavior changes\n\nNone.", {"kept"}),
        ("Work\n\n## Behavior changes\n\n- `wrap` keeps tabs\n\n## Unchanged\n\n- `page`", {"changed wrap", "kept page"}),
        ("Work\n\n- `wrap`: now keeps tabs\n- Fix off-by-one in the footer", {"changed wrap", "changed"}),
        ("Work\n\n- `wrap`\n  - no longer drops tabs", {"changed wrap"}),
        ("Work\n\n<details><summary>Notes</summary>\n\n`wrap` now keeps tabs.\n</details>", {"changed wrap"}),
        ("Work\n\n| Function | Change |\n|-|-|\n| `wrap` | Now keeps tabs |\n| `page` | Uses a slice |", {"changed wrap"}),
        ("Tidy\n\n| Function | Before | After |\n|-|-|-|\n| `wrap` | nested loop | one regex |", {"implied"}),
        ("Tidy\n\nBefore:\n```py\ndef f():\n    return wrap('a', 1)\n```\nAfter:\n```py\nwrap('a', 1)\n```", {"implied"}),
        ("Tidy\n\n```\n>>> mean([1, 3])\n2.0\n```", {"implied"}),
    ],
    ids=lambda value: "" if isinstance(value, set) else value[:40],
)  # fmt: skip
def test_a_description_in_markdown_makes_these_claims(text, claims, newline):
    assert brief(read_claims([Passage("description", "\ufeff" + text.replace("\n", newline))], KNOWN)) == claims


def examples(entries, *kinds):
    chosen = [entry for entry in entries if entry.claim.kind in kinds]
    return {(each.code, each.before, each.after) for entry in chosen for each in entry.examples}


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("`clamp(5, 0, 3)` returned `5`; it now returns `3`.", "5", "3"),
        ("`clamp(5, 0, 3)` returned `5`. It now returns `3`.", "5", "3"),
        ("`clamp(5, 0, 3)` now returns 3 instead of 5.", "5", "3"),
        ("clamp(5, 0, 3) now gives 3 (was 5).", "5", "3"),
        ("`clamp(5, 0, 3)` returns `3`, not `5`.", "5", "3"),
        ("`clamp(5, 0, 3)` returned `5` instead of `3`.", "5", "3"),
        ("- `clamp(5, 0, 3)`: `5` \u2192 `3`", "5", "3"),
        ("`clamp(5, 0, 3)` goes from `5` to `3`.", "5", "3"),
        ("`clamp(5, 0, 3)` used to raise `TypeError` and now returns `None`.", "raises TypeError", "None"),
        ("`clamp(5, 0, 3)` now raises a `ValueError`.", "", "raises ValueError"),
        ("`clamp(5, 0, 3)` no longer raises `TypeError`.", "raises TypeError", ""),
        ("`clamp(5, 0, 3)` no longer returns `5`.", "5", ""),
        ("Previously `clamp(5, 0, 3)` returned `5`. Now `clamp(5, 0, 3)` returns `3`.", "5", "3"),
        ("`clamp(5, 0, 3)` returns `5`, which is wrong.", "", ""),
        ("`clamp(5, 0, 3)` now returns 3 items.", "", ""),
        ("`clamp(5, 0, 3)` now returns `high`.", "", ""),
        ("`clamp(5, 0, 3)` now returns `2024-01-01`.", "", ""),
        ("`clamp(5, 0, 3)` now returns `[1, ...]`.", "", ""),
        ("`clamp(5, 0, 3)` now returns `3` when strict is on.", "", ""),
        ("`clamp(5, 0, 3)` now does not return `5`.", "", ""),
        ("Before: `clamp(5, 0, 3)` -> `5`\nAfter: `clamp(5, 0, 3)` -> `3`", "5", "3"),
        ("Before:\n```\n>>> clamp(5, 0, 3)\n5\n```\nAfter:\n```\n>>> clamp(5, 0, 3)\n3\n```", "5", "3"),
        ("### Before\n\n    >>> clamp(5, 0, 3)\n    Traceback (most recent call last):\n    KeyError: 5\n\n### After\n\n    >>> clamp(5, 0, 3)\n    3", "raises KeyError", "3"),
        ("```python\n# before\nclamp(5, 0, 3)  # 5\n# after\nclamp(5, 0, 3)  # [3]\n```", "5", "[3]"),
        ("```python\nclamp(5, 0, 3)  # was 5, now [3]\n```", "5", "[3]"),
        ("**After**\n```js\nclamp(5, 0, 3); // => { low: null }\n```", "", "{ low: null }"),
        ("```diff\n >>> clamp(5, 0, 3)\n-5\n+3\n```", "5", "3"),
        ("```python\nassert clamp(5, 0, 3) == 3\n```", "", "3"),
        ("```js\nexpect(clamp(5, 0, 3)).toBe(3);\n```", "", "3"),
        ("To reproduce:\n\n>>> clamp(5, 0, 3)\n5", "5", ""),
        ("```\n>>> clamp(5, 0, 3)\n5\n```", "", ""),
        ("After:\n```\n>>> print(clamp(5, 0, 3))\n3\n```", "", ""),
        ("| Input | main | This PR |\n|-|-|-|\n| `clamp(5, 0, 3)` | raises `KeyError` | `Decimal('3')` |", "raises KeyError", "Decimal('3')"),
    ],
)  # fmt: skip
def test_an_example_has_only_the_outcomes_that_are_certain(text, before, after):
    assert examples(read(f"Fix `clamp`\n\n{text}"), "changed", "mended") == {("clamp(5, 0, 3)", before, after)}


def test_an_example_keeps_the_statements_that_lead_to_it():
    entries = read("Fix totals\n\nNow:\n```\n>>> c = Cart()\n>>> c.add(2)\n>>> c.total()\n2\n```")
    assert ("c = Cart()\nc.add(2)\nc.total()", "", "2") in examples(entries, "changed")


@pytest.mark.parametrize(
    "text",
    [
        "`clamp(1, 0, 3)` still returns `1`.",
        "`clamp(9, 0, 3)` now returns `3`, while `clamp(1, 0, 3)` still returns `1`.",
        "`clamp(9, 0, 3)` now returns `3` and `clamp(1, 0, 3)` still returns `1`.",
        "| Call | Before | After |\n|-|-|-|\n| `clamp(1, 0, 3)` | `1` | unchanged |",
        "These still hold:\n```\nassert clamp(1, 0, 3) == 1\n```",
    ],
)
def test_an_example_that_stays_the_same_declares_nothing(text):
    entries = read(f"Fix `clamp`\n\n{text}")
    assert examples(entries, "kept") == {("clamp(1, 0, 3)", "1", "1")}
    assert "clamp(1, 0, 3)" not in {code for code, _, _ in examples(entries, "changed", "mended")}
    assert "rest clamp" in brief(entries)


@pytest.mark.parametrize(
    ("text", "field", "value"),
    [
        ("`total` now ignores negative and zero amounts.", "inputs", {"negative", "zero"}),
        ("`mean` now returns `None` for an empty list.", "inputs", {"empty"}),
        ("`chunk` now returns an empty list for `None`.", "inputs", {"none"}),
        ("`wrap` now accepts non-empty tuples.", "inputs", set()),
        ("`normalize` now keeps accented letters.", "inputs", {"non-ascii"}),
        ('`parse` now accepts "yes" and numbers above 1,000.', "literals", ["yes", 1000]),
        ("`parse` now raises `ValueError` instead of `KeyError`.", "exceptions", ["ValueError", "KeyError"]),
        ("`parse` now raises `ValueError`.", "aspects", {"exception"}),
        ("Improve the error message of `parse`.", "aspects", {"wording"}),
        ("`parse` no longer prints a summary.", "aspects", {"output"}),
        ("`mean` no longer mutates its argument.", "aspects", {"arguments"}),
        ("Deprecate `parse`.", "aspects", {"warnings"}),
        ("Remove `parse`.", "aspects", {"removed"}),
        ("Remove the `strict` parameter from `parse`.", "aspects", {"parameters"}),
        ("`mean` now rounds half up.", "aspects", set()),
        ("`chunk` is 3x faster.", "factor", 3),
        ("`chunk` is 2-4x faster.", "factor", 2),
        ("`chunk` is twice as fast.", "factor", 2),
        ("`chunk` is 40% faster.", "factor", 1.4),
        ("Cuts the run time by 50%.", "factor", 2),
        ("`chunk` went from 2 s to 500 ms.", "factor", 4),
        ("`chunk` is ~4x faster.", "factor", 3),
        ("`chunk` is up to 10x faster.", "factor", None),
        ("`chunk` is 100x faster on 10k items.", "sizes", [10_000]),
        ("| Size | Before | After |\n|-|-|-|\n| 5,000 | 1.2 s | 300 ms |", "factor", 4),
        ("All 1,204 tests pass.", "count", 1204),
        ("The 3 new tests pass.", "count", None),
        ("```\n===== 17 passed in 0.31s =====\n```", "count", 17),
        ("Upgrade `attrs` to 23.2.0.", "bump", ("attrs", "", "23.2.0")),
        ("Update attrs requirement from ~=22.1 to ~=23.2", "bump", ("attrs", "22.1", "23.2")),
    ],
)
def test_a_claim_has_what_an_experiment_needs(text, field, value):
    (entry,) = read(f"Some work\n\n{text}")
    assert getattr(entry, field) == value


def test_a_bot_claims_only_its_own_bumps():
    assert [each.bump for each in read(DEPENDABOT) if each.bump] == [("idna", "3.4", "3.7")]
    expected = [("@scope/pad", "1.2.0", "1.3.1"), ("attrs", "22.1.0", "23.2.0")]
    assert [each.bump for each in read(RENOVATE) if each.bump] == expected


@pytest.mark.parametrize(
    ("commits", "claims"),
    [
        (["Simplify `wrap`", "test: cover tabs"], {"implied"}),
        (["Simplify wrap\n\nNo behaviour\nchange.\n\nSigned-off-by: A <a@example.com>"], {"implied", "kept"}),
        (["Fix `page`", "cleanup"], {"changed page"}),
        (["wip", "cleanup\n\nNo behaviour change."], set()),
        (["Fix `page`", "Simplify `wrap`"], {"changed page", "implied wrap"}),
        (["Fix `page`\n\nNo other changes."], {"changed page", "rest"}),
    ],
)
def test_a_commit_speaks_only_for_itself(commits, claims):
    assert brief(read_claims([Passage("commit", text) for text in commits], KNOWN)) == claims


@pytest.mark.parametrize(("word", "after"), [("should be", ""), ("expected", "2")])
def test_an_issue_claims_only_by_its_title_and_examples(word, after):
    body = f"`mean([1, 3])` returned `4`, {word} `2`. Fix `wrap` too. No behaviour change. All tests pass."
    entries = read_claims([Passage("issue", f"mean gives the sum\n\n{body}")], KNOWN)
    assert brief(entries) == {"changed mean"}
    assert examples(entries, "changed") == {("mean([1, 3])", "4", after)}


def test_two_releases_imply_that_behaviour_is_kept():
    assert brief(read_claims([Passage("releases", "")], KNOWN)) == {"implied"}
    assert read_claims([Passage("title", ""), Passage("description", " \n")], KNOWN) == []


def test_a_title_repeated_as_a_commit_is_one_claim():
    (entry,) = read("Fix `wrap` for tabs (#12)", Passage("commit", "fix: Fix wrap for tabs"))
    assert (entry.claim.source, entry.claim.text) == ("title", "Fix `wrap` for tabs (#12)")


def test_snippets_are_the_calls_that_can_run():
    text = "See `wrap('a b', 1)`, `wrap(text)`, `wrap()` and `x + 1`.\n\n```js\nconst c = new Cart();\nc.add(2); // 2\n```\n\n>>> mean([\n... 1])\n1"
    assert snippets([Passage("description", text)]) == [
        "wrap('a b', 1)",
        "const c = new Cart()\nc.add(2)",
        "mean([ 1])",
    ]


@pytest.mark.parametrize(
    "piece",
    ["`", "<!--", "<details>", "[a](", "a(", " ", "1", "a.", "no ", "`wrap(1)` ", "|a\n", "```\n", ">>> f(\n", "'\\", "\0\ud800", "- Fix `wrap` {}\n"],
    ids=ascii,
)  # fmt: skip
def test_a_megabyte_of_hostile_text_gives_few_claims(piece):
    text = "Work\n\nNo behaviour change.\n\n" + "".join(piece.format(at) for at in range(10**6 // len(piece)))
    passages = [Passage("description", text)]
    entries = read_claims(passages, KNOWN)
    assert "kept" in brief(entries) and len(entries) <= 200 and len(snippets(passages)) <= 200


def test_a_speed_up_that_admits_to_removing_behaviour_does_not_imply_that_it_is_kept():
    text = "perf(trim): return early\n\nthis removed the implicit padding behavior"
    assert [each.claim.kind for each in read_claims([Passage("commit", text)], {"trim"})] == ["changed"]


def test_a_title_that_says_when_a_function_does_something_declares_it():
    (entry,) = read_claims([Passage("title", "Carry `total` over when the sum reaches 100")], {"total"})
    assert (entry.claim.kind, entry.names) == ("changed", ["total"])
    assert read_claims([Passage("title", "Touch `total`")], {"total"}) == []
