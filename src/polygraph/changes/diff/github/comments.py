"""One comment on a pull request, updated in place."""

import re
from typing import Literal

from polygraph.changes.diff.github.address import Pull
from polygraph.changes.diff.github.client import Client
from polygraph.core.errors import Refusal

MOST_CHARACTERS = 65_536
_CUT = "\n_The report is cut here, since GitHub takes no more._\n"

Outcome = Literal["created", "updated", "unchanged", "forbidden"]


def keep_comment(client: Client, pull: Pull, text: str, key: str = "") -> tuple[Outcome, str]:
    """What was done, and the comment's address or else GitHub's complaint. Each `key` has a comment of its own."""
    marker = f"<!-- polygraph:{key.encode(errors='replace').hex()[:400]} -->"
    body = f"{marker}\n{fit(text, MOST_CHARACTERS - len(marker) - 1)}"
    thread = f"/repos/{pull.repository}/issues/{pull.number}/comments"
    login = _identity(client)
    # Anyone can copy the marker into a comment, and a maintainer's token could overwrite that.
    for comment in client.pages(thread):
        match comment:
            case {"id": int(number), "body": str(old), "user": {"login": author}} if author == login and old.startswith(
                marker
            ):
                if old.strip() == body.strip():
                    return "unchanged", str(comment.get("html_url", ""))
                outcome: Outcome = "updated"
                answer = client.request("PATCH", f"/repos/{pull.repository}/issues/comments/{number}", {"body": body})
                if answer.status != 404:  # else it has just been deleted
                    break
    else:
        outcome, answer = "created", client.request("POST", thread, {"body": body})
    if answer.status in (403, 404):
        return "forbidden", answer.complaint
    if not (answer.is_ok and isinstance(answer.data, dict)):
        raise answer.unexpected()
    return outcome, str(answer.data.get("html_url", ""))


def _identity(client: Client) -> str:
    """The login that this token writes under. An app's token may not ask for `/user`, but has a `viewer`."""
    answer = client.request("GET", "/user")
    if answer.status != 403:
        if answer.is_ok and isinstance(answer.data, dict) and "login" in answer.data:
            return str(answer.data["login"])
        raise answer.unexpected()
    try:
        data = client.request("POST", f"{client.api.removesuffix('/v3')}/graphql", {"query": "{viewer{login}}"}).data
    except Refusal:
        data = None
    match data:
        case {"data": {"viewer": {"login": str(login)}}}:
            return login.removesuffix("[bot]") + "[bot]"
    return "github-actions[bot]"


def fit(markdown: str, limit: int) -> str:
    """Cut between lines, closing what is open: half a line or an open fence could bring quoted text to life."""
    if len(markdown) <= limit:
        return markdown
    kept, size, fence, indent, folds, ending = [], 0, "", "", 0, _CUT
    for line in markdown.split("\n"):
        mark = re.fullmatch(r"( *)(`{3,}(?=[^`]*$)|~{3,})(.*)", line)
        if not fence:
            folds += line.startswith("<details") - line.endswith("</details>")
            indent, fence = (mark[1], mark[2]) if mark else ("", "")
        elif mark and mark[2].startswith(fence) and not mark[3].strip() and len(mark[1]) < len(indent) + 4:
            fence = ""
        closing = (f"{indent}{fence}\n" if fence else "") + "\n</details>\n" * folds + _CUT
        size += len(line) + 1
        if size + len(closing) > limit:
            break
        kept.append(line + "\n")
        ending = closing
    return "".join(kept) + ending
