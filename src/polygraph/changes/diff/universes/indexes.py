"""Where uv looks for packages: where the user told it to, or else where they told pip to."""

import configparser
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

_SOURCES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_OWN = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX.*|EXTRA_INDEX_URL|FIND_LINKS|INSECURE_HOST|NATIVE_TLS|SYSTEM_CERTS|OFFLINE|HTTP_.*"
    r"|KEYRING_PROVIDER|EXCLUDE_NEWER)|SSL_(CERT_FILE|CERT_DIR|CLIENT_CERT)|NETRC|(?i:(HTTPS?|ALL)_PROXY)"
)
_NAMES_A_SOURCE = re.compile(r"^\s*(\[\[index\]\]|(index|(extra-)?index-url|find-links|no-index)\s*=)", re.MULTILINE)


def _settings_folders() -> list[Path]:
    """From the weakest."""
    system = os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    if sys.platform == "win32":
        return [Path(os.environ[name]) for name in ("PROGRAMDATA", "APPDATA") if name in os.environ]
    return [Path(folder) for folder in (*system, user) if folder]


def _pip_settings() -> dict[str, str]:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    *system, user = [folder / "pip" / name for folder in _settings_folders()]
    legacy = [Path(os.path.expanduser(f"~/{folder}/{name}")) for folder in (".pip", "Library/Application Support/pip")]
    named = os.environ.get("PIP_CONFIG_FILE", "")
    files = [*system, Path("/etc", name), *([] if os.path.exists(named) else [*legacy, user]), Path(sys.prefix, name)]
    parser = configparser.RawConfigParser()
    for file in [] if named == os.devnull else [*files, Path(named)]:
        with suppress(configparser.Error, UnicodeError):
            parser.read(file, encoding="utf-8-sig")
    found = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    found += [(key[4:], value) for key, value in os.environ.items() if key.startswith("PIP_") and value]
    return {key.lower().replace("_", "-").removeprefix("--"): value for key, value in found}


def _locations(text: str) -> list[str]:
    """pip passes over a folder that is not there, where uv would stop."""
    from urllib.request import url2pathname

    found = []
    for word in [text] if text and os.path.exists(text) else text.split():
        path = Path(url2pathname(word[7:]) if word.startswith("file://") else os.path.expanduser(word))
        if word.startswith(("http://", "https://")):
            found.append(word)
        elif os.path.exists(path):
            found.append(path.absolute().as_uri())
    return found


def _uv_file() -> Path | None:
    named = os.environ.get("UV_CONFIG_FILE")
    files = [Path("/etc/uv/uv.toml"), *(folder / "uv" / "uv.toml" for folder in _settings_folders())]
    return next((file.absolute() for file in ([Path(named)] if named else files[::-1]) if os.path.isfile(file)), None)


def uv_settings() -> tuple[dict[str, str], list[str]]:
    """Variables for uv, which may hold credentials, and options for its commands that use an index.

    uv is never left to look for a settings file, since it might find one in the tree under test."""
    pip, file = _pip_settings(), _uv_file()
    own = {name: value for name, value in os.environ.items() if value and _OWN.fullmatch(name)}
    variables = {"UV_CONFIG_FILE": str(file)} if file else {"UV_NO_CONFIG": "1"}
    for theirs, ours in (("cert", "SSL_CERT_FILE"), ("client-cert", "SSL_CLIENT_CERT")):
        if pip.get(theirs):
            variables[ours] = os.path.abspath(os.path.expanduser(pip[theirs]))
    if pip.get("proxy"):
        variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), pip["proxy"])
    if any(map(own.get, _SOURCES)) or (file and _NAMES_A_SOURCE.search(file.read_text("utf-8", "replace"))):
        return variables | own, []
    has_no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    translated = {
        "UV_INDEX_URL": "" if has_no_index else "".join(_locations(pip.get("index-url", ""))[:1]),
        "UV_EXTRA_INDEX_URL": "" if has_no_index else " ".join(_locations(pip.get("extra-index-url", ""))),
        "UV_FIND_LINKS": ",".join(_locations(pip.get("find-links", ""))),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_INDEX_STRATEGY": "unsafe-best-match",  # as pip does: the best version in any index
    }
    if pip.get("index-url") and not has_no_index:  # a missing private index must not become the public one
        translated["UV_INDEX_URL"] = translated["UV_INDEX_URL"] or pip["index-url"]
    variables |= {name: value for name, value in translated.items() if value}
    return variables | own, ["--no-index"] if has_no_index else []
