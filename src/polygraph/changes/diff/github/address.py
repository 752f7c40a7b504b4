"""Which GitHub is meant, and which pull request."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from polygraph.core.errors import Refusal

REPOSITORY = r"[A-Za-z0-9_-]+/(?!\.\.?(?![A-Za-z0-9_.-]))[A-Za-z0-9_.-]+"
_NUMBER = r"([0-9]{1,10})"
_PUBLIC = "https://github.com"


@dataclass(frozen=True)
class Pull:
    #: As `owner/name`.
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


def _setting(name: str) -> str:
    url = os.environ.get(name, "").strip().rstrip("/")
    if url and not re.fullmatch(r"https?://([A-Za-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?(/[!-~]*)?", url):
        raise Refusal("bad-option", f"{name} is not a web address.", "Give it in full, from `https://` on.")
    return url


def server_url() -> str:
    api = _setting("GITHUB_API_URL")
    return _setting("GITHUB_SERVER_URL") or (api.removesuffix("/api/v3") if api.endswith("/api/v3") else _PUBLIC)


def api_url() -> str:
    server = server_url()
    return _setting("GITHUB_API_URL") or ("https://api.github.com" if server == _PUBLIC else f"{server}/api/v3")


def hosted_repository(remote: str) -> str | None:
    """The `owner/name` of a remote's address, if it is on the GitHub in use."""
    form = rf"(?:\w+://)?(?:[^@/]*@)?([^:/]+)(?::[0-9]+(?=/))?[:/]({REPOSITORY}?)(?:\.git)?/?"
    match = re.fullmatch(form, remote)
    return match[2] if match and match[1].lower() == urlsplit(server_url()).hostname else None


def names_pull(text: str) -> bool:
    return bool(re.match(rf"https?://|(?:(?:{REPOSITORY})?#)?[0-9]+$", text, re.IGNORECASE))


def parse_pull(text: str, remotes: Mapping[str, str]) -> Pull:
    """From a URL, `owner/name#12`, `#12` or `12`. The last two belong to a remote's repository."""
    if match := re.fullmatch(rf"({REPOSITORY})#{_NUMBER}", text):
        return Pull(match[1], int(match[2]))
    if match := re.fullmatch(rf"#?{_NUMBER}", text):
        # A fork's pull requests are numbered in the repository that it was made from.
        names = sorted(remotes, key=lambda name: (name != "upstream", name != "origin"))
        for repository in (*(hosted_repository(remotes[name]) for name in names), os.environ.get("GITHUB_REPOSITORY")):
            if repository and re.fullmatch(REPOSITORY, repository):
                return Pull(repository, int(match[1]))
        message = f"No remote here is on {server_url()}, so `{text}` names no pull request."
        raise Refusal("unknown-pull", message, f"Give its URL, or `owner/name#{match[1]}`.")
    match = re.fullmatch(rf"https?://(?:www\.)?([^/@]+)/({REPOSITORY})/pull/{_NUMBER}(?:[/?#].*)?", text, re.IGNORECASE)
    if not match:
        remedy = f"Give its number, or a URL such as {server_url()}/owner/name/pull/12."
        raise Refusal("unknown-pull", f"`{text}` does not name a GitHub pull request.", remedy)
    if match[1].lower() != urlsplit(server_url()).netloc.lower():
        remedy = "If that is your GitHub, set GITHUB_SERVER_URL to it. Your token will then be sent there."
        raise Refusal("unknown-pull", f"The pull request is on {match[1]}, not on {server_url()}.", remedy)
    return Pull(match[2], int(match[3]))
