"""The promises of docs/stability.md."""

import json

import pytest
from helpers import in_process_json
from public_surface import breaches, offered_now, promised

from polygraph.core.errors import Refusal
from polygraph.machines.admission.decisions import approvals_file, read_decisions
from polygraph.machines.admission.keys import trusted_keys


def test_nothing_public_is_removed_or_changed_and_nothing_is_added_unawares():
    old, new = promised(), offered_now()
    assert list(breaches(old, new)) == []
    assert old == new, "If this is meant to be offered for ever, `./dev docs` records it."


@pytest.mark.parametrize(
    ("new", "breach"),
    [
        ({}, "f is gone"),
        ({"f": {"0.a": "required"}}, "f has lost b"),
        ({"f": {"0.a": "required", "b": "2"}}, "f has changed b"),
        ({"f": {"0.a": "required", "b": "1", "c": "required"}}, "f now requires c"),
        ({"f": {"0.a": "None", "b": "1", "c": "3"}, "g": {}}, ""),
    ],
)
def test_only_an_incompatible_change_is_a_breach(new, breach):
    assert "".join(breaches({"f": {"0.a": "required", "b": "1"}}, new)) == breach


def test_keys_approvals_and_traces_of_a_newer_format_are_refused(tmp_path):
    machine, keys, line = tmp_path / "order.py", tmp_path / "keys", json.dumps({"format": 2}) + "\n"
    for read, given, file in [
        (trusted_keys, keys, keys),
        (read_decisions, machine, approvals_file(machine)),
    ]:
        file.write_text(line)
        with pytest.raises(Refusal, match="in format 2, which is newer"):
            read(given)
    (traces := tmp_path / "new.ndjson").write_text(line)
    report = in_process_json("traces", "validate", traces)
    assert report["status"] == 2 and "newer-format" in json.dumps(report)
