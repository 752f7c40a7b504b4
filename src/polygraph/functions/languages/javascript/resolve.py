"""From an import's specifier to a file of the project."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from polygraph.core.errors import Refusal
from polygraph.core.files import read_text
from polygraph.functions.source.syntax import GRAMMARS

SUFFIXES = tuple(suffix for suffix, grammar in GRAMMARS.items() if grammar != "python")
_SOURCES = {".js": (".ts", ".tsx", ".d.ts"), ".jsx": (".tsx",), ".mjs": (".mts",), ".cjs": (".cts",)}
_STRING = r'("(?:\\.|[^"\\])*")'


def resolve(specifier: str, importer: Path) -> Path | None:
    folder = importer.resolve().parent if importer.is_symlink() else importer.parent
    relative = specifier.partition("/")[0] in (".", "..") or os.path.isabs(specifier)
    typed = importer.suffix in (".ts", ".tsx", ".mts", ".cts")
    endings = (".ts", ".tsx", ".js", ".jsx", ".d.ts") if typed else (".js", ".jsx", ".ts", ".tsx", ".d.ts")
    for base in map(os.path.normpath, [folder / specifier] if relative else _aliases(specifier, folder)):
        stem, suffix = os.path.splitext(base)
        names = [base] if suffix in SUFFIXES else []
        names += [stem + ending for ending in _SOURCES.get(suffix, ())]
        names += [start + ending for start in (base, os.path.join(base, "index")) for ending in endings]
        if found := next(filter(os.path.isfile, names), None):
            return (
                Path(found) if Path(found).parts.count("node_modules") <= folder.parts.count("node_modules") else None
            )
    return None


def _aliases(specifier: str, folder: Path) -> Iterator[Path]:
    configs = (above / name for above in (folder, *folder.parents) for name in ("tsconfig.json", "jsconfig.json"))
    options = _options(config) if (config := next(filter(os.path.isfile, configs), None)) else {}
    base = options.get("baseUrl")
    for pattern, targets in sorted(options.get("paths", {}).items(), key=lambda pair: -len(pair[0])):
        if found := re.fullmatch(re.escape(pattern).replace(r"\*", "(.*)"), specifier):
            for target in targets if isinstance(targets, list) else ():
                yield (base or options["home"]) / str(target).replace("*", "".join(found.groups()))
    if base:
        yield base / specifier


def _options(config: Path, depth: int = 0) -> dict[str, Any]:
    """`baseUrl`, `paths` and the `home` that they count from. A broken file is left for esbuild to report."""
    try:
        text = re.sub(_STRING + r"|//[^\n]*|/\*[\s\S]*?\*/", r"\1", read_text(config))
        data = json.loads(re.sub(_STRING + r"|,(?=\s*[}\]])", r"\1", text))
        own, parents = data.get("compilerOptions", {}), data.get("extends", [])
        options: dict[str, Any] = {}
        for parent in [parents] if isinstance(parents, str) else parents:
            if depth < 8:
                options |= _options(config.parent / f"{parent.removesuffix('.json')}.json", depth + 1)
        if "baseUrl" in own:
            options["baseUrl"] = config.parent / own["baseUrl"]
        return options | ({"paths": dict(own["paths"]), "home": config.parent} if "paths" in own else {})
    except (Refusal, ValueError, AttributeError, TypeError):
        return {}
