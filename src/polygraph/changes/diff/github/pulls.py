"""What a pull request says, and which commits it joins."""

import re
from typing import Annotated, Any

import msgspec

from polygraph.changes.diff.github.address import REPOSITORY, Pull, server_url
from polygraph.changes.diff.github.client import Client
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Note

_MOST_ISSUES = 10
#: GitHub links nothing in a comment, such as a template's "e.g. Fixes #123", or in code.
_INERT = re.compile(r"<!--.*?(?:-->|\Z)|^(```|~~~).*?(?:^\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)


class Tip(msgspec.Struct):
    sha: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
    ref: str


class Details(msgspec.Struct):
    title: str
    base: Tip
    head: Tip
    body: str | None = None


def details_of(data: Any) -> Details:
    """From the API's answer, or from an event's `pull_request`."""
    try:
        return msgspec.convert(data, Details)
    except msgspec.ValidationError as error:
        message = f"GitHub's answer is not a pull request: {error}."
        raise Refusal("github-failed", message, "Check GITHUB_API_URL.") from None


def read_pull(client: Client, pull: Pull) -> Details:
    answer = client.request("GET", f"/repos/{pull.repository}/pulls/{pull.number}")
    if answer.status in (403, 404):
        remedy = "Check the number. A private repository needs a token that may read it, in GITHUB_TOKEN."
        raise Refusal("unknown-pull", f"GitHub shows no pull request {pull} ({answer.complaint}).", remedy)
    if not answer.is_ok:
        raise answer.unexpected()
    return details_of(answer.data)


def linked_issues(client: Client, pull: Pull, body: str) -> tuple[list[str], list[Note]]:
    """The text of each issue that the body says it closes.

    Only this repository's are read: the author must not be able to have another, private one quoted in a report.
    """
    reference = rf"(?:({REPOSITORY})?#|{re.escape(server_url())}/({REPOSITORY})/issues/)([0-9]{{1,10}})\b"
    closing = re.findall(rf"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+{reference}", _INERT.sub(" ", body))
    named = dict.fromkeys(Pull((short or long or pull.repository).lower(), int(n)) for short, long, n in closing)
    own = [issue for issue in named if issue.repository == pull.repository.lower()][:_MOST_ISSUES]
    texts, unread = [], [issue for issue in named if issue not in own]
    for at, issue in enumerate(own):
        try:
            answer = client.request("GET", f"/repos/{pull.repository}/issues/{issue.number}")
        except Refusal:
            unread += own[at:]
            break
        is_here = isinstance(answer.data, dict) and _lies_in(answer.data, pull.repository)
        if answer.is_ok and is_here:
            texts.append(f"{answer.data.get('title') or ''}\n\n{answer.data.get('body') or ''}".strip())
        else:
            unread.append(issue)
    message = f"These linked issues were not read: {', '.join(map(str, unread[:20]))}."
    remedy = f"Up to {_MOST_ISSUES} of the same repository are read, if the token may read issues."
    return texts, [Note("issue-unread", message, remedy=remedy)] if unread else []


def _lies_in(issue: dict[str, Any], repository: str) -> bool:
    """A transferred issue redirects to its new repository."""
    return str(issue.get("repository_url", f"/{repository}")).lower().endswith(f"/{repository.lower()}")
