"""Private keys, the file of trusted public keys, and Ed25519 signatures."""

import base64
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from polygraph.core.errors import Refusal, newer_format
from polygraph.core.files import read_text, shown, write_text

KEYS_FORMAT, KEYS_FILE = 1, "polygraph.keys"
Role = Literal["person", "service"]
#: Signed with the content, so that a signature for one purpose never serves for the other.
Purpose = Literal["certificate", "acceptance"]


class TrustedKey(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    name: str
    role: Role
    key: str


def trusted_keys(file: Path) -> dict[str, TrustedKey]:
    if not os.path.lexists(file):
        raise Refusal("bad-key", "There is no file of trusted keys.", "`polygraph keygen` makes one.", shown(file))
    keys: dict[str, TrustedKey] = {}
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if line.strip():
            entry = _trusted_key(line, shown(file), number)
            if keys.setdefault(entry.key, entry) != entry:
                message = "The key is listed already, with another name or role."
                raise Refusal("bad-key", message, "Delete one of the lines.", shown(file), number)
    return keys


def _trusted_key(line: str, file: str, number: int) -> TrustedKey:
    try:
        row = json.loads(line)
        if isinstance(row, dict) and type(version := row.get("format")) is int and version > KEYS_FORMAT:
            raise newer_format("line", version, file, number)
        entry = msgspec.convert(row, TrustedKey)
        entry.key = _text_of(Ed25519PublicKey.from_public_bytes(base64.b64decode(entry.key, validate=True)))
    except (ValueError, RecursionError) as error:
        remedy = "Restore the line from version control, or delete it."
        raise Refusal("bad-key", f"The line is no trusted key: {error}.", remedy, file, number) from None
    return entry


def require_place_for_key(file: Path, project: Path, keys: Path) -> None:
    _require_outside(file, project)
    if os.path.lexists(file):
        raise Refusal("bad-key", "The file exists, and a key is never overwritten.", "Choose another.", shown(file))
    if os.path.lexists(keys):
        trusted_keys(keys)


def generate(file: Path, name: str, passphrase: str | None, keys: Path) -> TrustedKey:
    """A key with a passphrase is a person's. Its public half is added to `keys`."""
    key = Ed25519PrivateKey.generate()
    lock = serialization.BestAvailableEncryption(passphrase.encode()) if passphrase else serialization.NoEncryption()
    try:
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as opened:
            opened.write(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock))
    except OSError as error:
        message = f"The file cannot be written: {error.strerror}."
        raise Refusal("unwritable-file", message, "Choose another path.", shown(file)) from None
    entry = TrustedKey(KEYS_FORMAT, name, "person" if passphrase else "service", _text_of(key.public_key()))
    try:
        lines = [line for line in read_text(keys).split("\n") if line.strip()] if keys.exists() else []
        write_text(keys, "\n".join([*lines, json.dumps(msgspec.to_builtins(entry), ensure_ascii=False), ""]))
    except Refusal:
        file.unlink()
        raise
    return entry


class KeyFile:
    """Refuses what it can at once, and asks for a passphrase only when the key is needed."""

    def __init__(self, file: Path, project: Path, keys: Path) -> None:
        _require_outside(file, project)
        self._file, self._pem = shown(file), read_text(file).encode()
        if os.name == "posix" and file.stat().st_mode & 0o077:
            raise Refusal("bad-key", "Other users can read or change the key.", "Run chmod 600 on it.", self._file)
        self._keys, self.trusted = shown(keys), trusted_keys(keys)
        self.is_locked = b"BEGIN ENCRYPTED PRIVATE KEY" in self._pem
        if not self.is_locked:
            self.signer(str)

    def signer(self, passphrase: Callable[[], str]) -> "Signer":
        secret = passphrase().encode() if self.is_locked else None
        try:
            key: object = serialization.load_pem_private_key(self._pem, secret)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            if self.is_locked:
                raise Refusal("bad-key", "The passphrase is wrong.", "Try again.", self._file) from None
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise Refusal("bad-key", "This is no Ed25519 private key.", "`polygraph keygen` makes one.", self._file)
        if not (entry := self.trusted.get(_text_of(key.public_key()))):
            remedy = "Use a key that is, or name another list with --keys."
            raise Refusal("bad-key", f"The key is not listed in {self._keys}.", remedy, self._file)
        return Signer(key, entry)


class Signer:
    def __init__(self, key: Ed25519PrivateKey, entry: TrustedKey) -> None:
        self._key, self.entry = key, entry

    def sign(self, purpose: Purpose, content: Any) -> str:
        return base64.b64encode(self._key.sign(_message(purpose, content))).decode()


def is_signed(entry: TrustedKey, purpose: Purpose, content: Any, signature: str) -> bool:
    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(entry.key))
        key.verify(base64.b64decode(signature, validate=True), _message(purpose, content))
    except (InvalidSignature, ValueError):
        return False
    return True


def _message(purpose: Purpose, content: Any) -> bytes:
    return f"polygraph {purpose}\n{json.dumps(content, sort_keys=True, separators=(',', ':'))}".encode()


def _text_of(key: Ed25519PublicKey) -> str:
    return base64.b64encode(key.public_bytes_raw()).decode()


def _require_outside(file: Path, project: Path) -> None:
    if Path(os.path.realpath(file)).is_relative_to(os.path.realpath(project)):
        message = "A private key inside the project could be committed."
        raise Refusal("bad-key", message, f"Keep it outside {project}.", shown(file))
