"""The cases in cases/functions.json."""

import json
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CASES = HERE / "cases"


@dataclass(frozen=True)
class Case:
    id: str
    target: str
    pre: list[str]
    post: list[str]
    #: None for a correct function.
    oracle: str | None
    witness: str | None

    @property
    def file(self) -> str:
        return self.target.partition("::")[0]

    @property
    def name(self) -> str:
        return self.target.partition("::")[2]

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")


def read_cases() -> dict[str, Case]:
    entries = json.loads((CASES / "functions.json").read_text(encoding="utf-8"))
    return {entry["id"]: Case(**entry) for entry in entries}
