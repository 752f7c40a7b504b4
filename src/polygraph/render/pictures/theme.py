"""The colours of a picture."""

import os
import re
import tomllib
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from polygraph.core.errors import Refusal, newer_format, suggest
from polygraph.core.evidence import Verdict
from polygraph.core.files import read_text, shown
from polygraph.render.pictures.view import Status, Tone

THEME_FORMAT = 1


@dataclass(frozen=True)
class Theme:
    background: str
    surface: str
    border: str
    text: str
    muted: str
    path: str
    good: str
    doubt: str
    bad: str

    @property
    def is_dark(self) -> bool:
        return sum(_channels(self.background)) < 384

    def tint(self, colour: str, strength: float = 0.1) -> str:
        """The background, with a little of `colour` in it."""
        pairs = zip(_channels(self.background), _channels(colour), strict=True)
        return "#" + "".join(f"{round(under + (over - under) * strength):02x}" for under, over in pairs)

    def of_tone(self, tone: Tone) -> str:
        return {"plain": self.tint(self.muted, 0.7), "path": self.path, "bad": self.bad}[tone]

    def of_status(self, status: Status) -> str:
        return {"holds": self.good, "broken": self.bad}.get(status, self.doubt)

    def of_verdict(self, verdict: Verdict) -> str:
        doubtful = verdict in (Verdict.INCONCLUSIVE, Verdict.UNDERPOWERED)
        return self.good if verdict is Verdict.CLEAN else self.doubt if doubtful else self.bad


def _channels(colour: str) -> bytes:
    return bytes.fromhex(colour[1:])


THEMES = {
    "light": Theme("#ffffff", "#f6f8fa", "#d1d9e0", "#1f2328", "#59636e", "#0969da", "#1a7f37", "#9a6700", "#cf222e"),
    "dark": Theme("#0d1117", "#161b22", "#3d444d", "#f0f6fc", "#9198a1", "#58a6ff", "#3fb950", "#d29922", "#ff6b63"),
}


def load_theme(name: str) -> Theme:
    """A built-in theme, or a TOML file that changes some colours of one."""
    if name in THEMES:
        return THEMES[name]
    if not os.path.isfile(name):
        raise Refusal("bad-theme", f"`{name}` is neither a theme nor a file.", "Give light, dark or a TOML file.")
    file = shown(name)
    try:
        table = tomllib.loads(read_text(Path(name)))
    except (ValueError, RecursionError) as error:
        raise Refusal(
            "bad-theme", f"The file is not TOML: {error}.", 'Write lines like bad = "#cc0000".', file
        ) from None
    if not isinstance(version := table.pop("format", THEME_FORMAT), int):
        raise Refusal("bad-theme", "`format` is not a whole number.", f"Write format = {THEME_FORMAT}.", file)
    if version > THEME_FORMAT:
        raise newer_format("theme", version, file)
    if (base := str(table.pop("base", "light"))) not in THEMES:
        raise Refusal("bad-theme", f"`{base}` cannot be a base.", suggest(base, THEMES), file)
    for key, value in table.items():
        if key not in (known := asdict(THEMES[base])):
            raise Refusal("bad-theme", f"A theme has no colour `{key}`.", suggest(key, known), file)
        if not isinstance(value, str) or not re.fullmatch("#[0-9a-fA-F]{6}", value):
            raise Refusal("bad-theme", f"`{key}` is not a colour.", f'Write it as in {key} = "#cc0000".', file)
    return replace(THEMES[base], **table)
