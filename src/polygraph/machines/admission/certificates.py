"""A certificate on disk, and all that can be verified of it without running code."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from polygraph.core.errors import Refusal
from polygraph.core.files import read_text, shown, write_text
from polygraph.core.rules import migrations_file, rules_file
from polygraph.machines.admission.decisions import Acceptance
from polygraph.machines.admission.keys import Signer, TrustedKey, is_signed
from polygraph.machines.model.makeup import file_digest

CERTIFICATE_FORMAT, SUFFIX = 1, ".certificate.json"
ADMIT_AGAIN = "Restore what was admitted, or run `polygraph admit` again."


class Cover(msgspec.Struct):
    #: False for a class that was checked only as a child.
    alone: bool
    #: As in `Makeup`.
    parts: dict[str, str]


class Code(msgspec.Struct):
    """Paths start from the folder of the machine's file."""

    machine: str
    file: str
    root: str
    sources: dict[str, str]
    #: The digests of imported files that lie outside the project, and so have no lasting path.
    elsewhere: list[str]
    covers: dict[str, Cover]
    #: Every constant, in the codec's form; those that --set gave; and those that only size the domain of an action.
    constants: dict[str, Any]
    overridden: list[str]
    sizes: list[str]

    @property
    def digest(self) -> str:
        """It leaves out `root`, which depends on what else is checked out."""
        return digest_of({name: value for name, value in msgspec.to_builtins(self).items() if name != "root"})


class Certificate(msgspec.Struct):
    format: int
    code: Code
    #: The bounds, domains, rules, stages and counts of the check.
    check: dict[str, Any]
    acceptances: list[Acceptance]
    polygraph: str
    python: str
    time: str
    key: str


def digest_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def certificate_file(machine_file: Path, machine: str) -> Path:
    return machine_file.with_name(f"{machine_file.stem}.{machine}{SUFFIX}")


def certificates_beside(machine_file: Path) -> list[Path]:
    found = machine_file.parent.glob(f"*{SUFFIX}")
    return sorted(each for each in found if each.name.removesuffix(SUFFIX).rpartition(".")[0] == machine_file.stem)


def write_certificate(file: Path, certificate: Certificate, signer: Signer) -> None:
    content = json.loads(json.dumps(msgspec.to_builtins(certificate)))
    text = json.dumps(content | {"signature": signer.sign("certificate", content)}, indent=1)
    write_text(draft := file.with_name(f".{file.name}.{os.getpid()}"), f"{text}\n")
    try:
        draft.replace(file)
    except OSError as error:
        draft.unlink()
        message = f"The file cannot be written: {error.strerror}."
        raise Refusal("unwritable-file", message, "Check its permissions.", shown(file)) from None


def counts(acceptance: Acceptance, code: Code, trusted: dict[str, TrustedKey]) -> str:
    """Why an acceptance does not count for this code. Empty if it does."""
    if not (entry := trusted.get(acceptance.key)) or entry.name != acceptance.by:
        return "its key is not trusted under that name"
    if entry.role != "person":
        return "its key is not a person's"
    if not is_signed(entry, "acceptance", signed_part(acceptance), acceptance.signature):
        return "it was edited after it was signed"
    return "" if acceptance.code == code.digest else "it is for other code or constants"


def signed_part(acceptance: Acceptance) -> Any:
    return msgspec.to_builtins(msgspec.structs.replace(acceptance, signature=""))


def verified(file: Path, trusted: dict[str, TrustedKey]) -> Certificate:
    """Refuses unless a trusted key signed it, for this Polygraph, and the files beside it are those that it names."""

    def refusal(cause: str, remedy: str = ADMIT_AGAIN) -> Refusal:
        return Refusal("not-admitted", cause, remedy, shown(file))

    if not os.path.lexists(file):
        raise refusal(f"There is no certificate, {file.name}.", "Run `polygraph admit`, and deploy it with the code.")
    try:
        content = json.loads(read_text(file))
        if isinstance(content, dict) and type(version := content.get("format")) is int and version > CERTIFICATE_FORMAT:
            raise refusal(f"{file.name} is in format {version}, newer than this Polygraph's.", "Upgrade Polygraph.")
        certificate = msgspec.convert(content, Certificate)
    except (ValueError, RecursionError) as error:
        raise refusal(f"{file.name} is no certificate: {error}.") from None
    if not (signer := trusted.get(certificate.key)):
        raise refusal(f"{file.name} is signed by a key that is not trusted.", "Admit it with a key that is.")
    signature = str(content.pop("signature", ""))
    if not is_signed(signer, "certificate", content, signature):
        raise refusal(f"{file.name} was edited after it was signed.")
    code = certificate.code
    if file.name != certificate_file(Path(code.file), code.machine).name:
        raise refusal(f"{file.name} is the certificate of `{code.machine}` in {code.file}.")
    for acceptance in certificate.acceptances:
        if cause := counts(acceptance, code, trusted):
            message = f"The acceptance of {acceptance.finding} by {acceptance.by} does not count: {cause}."
            raise refusal(message, "Mend the finding, or have a trusted person accept it. Then admit it again.")
    if differences := _differences(code, Path(os.path.abspath(file.parent))):
        raise refusal(f"`{code.machine}` is not the code that was admitted: {'; '.join(differences[:5])}.")
    return certificate


def _differences(code: Code, folder: Path) -> list[str]:
    from polygraph.machines.project.discovery import Found
    from polygraph.machines.project.hashing import Sources

    files = {name: Path(os.path.normpath(folder / name)) for name in code.sources}
    now = {name: file_digest(file) for name, file in files.items()}
    found = [f"{n} {'has changed' if now[n] else 'is missing'}" for n in files if now[n] != code.sources[n]]
    read = [each for file in files.values() for each in (rules_file(file), migrations_file(file)) if each.is_file()]
    if not is_installed(folder):  # among libraries, every one that it imports would seem new
        read += Sources(Path(os.path.normpath(folder / code.root))).files_of(Found(folder / code.file))
    return found + [f"{relative(file, folder)} is new" for file in sorted(set(read) - set(files.values()))]


def is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(path.parts))


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()
