"""Keeps a CI system's credentials from a stranger's code."""

import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(
    r"^(GITHUB|GH|ACTIONS|INPUT|RUNNER|CI|GITLAB|CIRCLE|BUILDKITE|BITBUCKET|TWINE|VAULT|GIT_CONFIG)_"
    r"|TOKEN(?!IZ)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|ASKPASS|WEBHOOK|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)(KEY|PASS|PAT|JWT|AUTH|DSN|COOKIE|NETRC|KUBECONFIG)(_|$)|._PWD$"
)
_SECRET_VALUE = re.compile(r"\b(gh[opsur]_|github_pat_|glpat-|glcbt-|npm_|pypi-)[\w-]{30}|PRIVATE KEY-----")
_USER_IN_URL = re.compile(r"(?<=://)(?!git@)[^/\s]+@")


def without_logins(text: str) -> str:
    return _USER_IN_URL.sub("", text)


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not (_SECRET_NAME.search(name.upper()) or _SECRET_VALUE.search(value) or _USER_IN_URL.search(value))
    }
