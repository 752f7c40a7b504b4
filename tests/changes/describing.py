"""Reads the claims of a description, and writes them briefly.

A claim is written as its kind and its names. `implied` is an implied `kept`, and `rest` a stated, relative one.
"""

from polygraph.changes.diff.contract import Passage
from polygraph.changes.diff.ledger import read_claims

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
