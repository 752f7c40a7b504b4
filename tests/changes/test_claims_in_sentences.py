"""The claims that one sentence or title makes. The texts and their answers were written by a model."""

# ruff: noqa: E501
import pytest
from changes.describing import brief, read

from polygraph.changes.diff.contract import Passage
from polygraph.changes.diff.ledger import read_claims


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


def test_a_speed_up_that_admits_to_removing_behaviour_does_not_imply_that_it_is_kept():
    text = "perf(trim): return early\n\nthis removed the implicit padding behavior"
    assert [each.claim.kind for each in read_claims([Passage("commit", text)], {"trim"})] == ["changed"]


def test_a_title_that_says_when_a_function_does_something_declares_it():
    (entry,) = read_claims([Passage("title", "Carry `total` over when the sum reaches 100")], {"total"})
    assert (entry.claim.kind, entry.names) == ("changed", ["total"])
    assert read_claims([Passage("title", "Touch `total`")], {"total"}) == []
