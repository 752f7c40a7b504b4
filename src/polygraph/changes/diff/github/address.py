"""Which pull request is meant."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pull:
    #: As `owner/name`.
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"
