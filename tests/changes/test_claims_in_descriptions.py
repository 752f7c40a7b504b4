"""The claims and examples of whole descriptions. The texts and their answers were written by a model."""

# ruff: noqa: E501
import pytest
from changes.describing import KNOWN, brief, read

from polygraph.changes.diff.contract import Passage
from polygraph.changes.diff.ledger import read_claims, snippets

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


@pytest.mark.sampled(3)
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
