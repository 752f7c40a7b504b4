"""Poetry's and Pipenv's tables of dependencies, as standard requirements."""

import re
from collections.abc import Iterator, Mapping
from typing import Any


def specifier(text: str) -> str:
    """Of several alternatives, which the standard cannot express, the last is taken."""
    parts = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+!-]*)", text.split("|")[-1]):
        numbers = [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
        if operator in ("^", "~"):
            first = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
            at = first if operator == "^" else min(1, len(numbers) - 1)
            parts += [f">={version.removesuffix('.*')}", "<" + ".".join(map(str, [*numbers[:at], numbers[at] + 1]))]
        else:
            parts.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(parts)


def _markers(table: Mapping[str, Any]) -> Iterator[str]:
    if table.get("markers"):
        yield f"({table['markers']})"
    if platform := table.get("platform"):
        yield f"sys_platform == '{platform}'"
    for operator, version in re.findall(r"([<>=!~]+)([^,]+)", specifier(table.get("python", ""))):
        yield f"python_{'full_' if version.count('.') > 1 else ''}version {operator} '{version}'"


def requirements(dependencies: Mapping[str, Any], *, optional: bool = False) -> Iterator[str]:
    for name, given in dependencies.items():
        for each in given if isinstance(given, list) else [given]:
            table = each if isinstance(each, dict) else {"version": each}
            if name == "python" or bool(table.get("optional")) != optional:
                continue
            line = name + (f"[{','.join(table['extras'])}]" if table.get("extras") else "")
            if "git" in table:
                revision = next((f"@{table[key]}" for key in ("rev", "ref", "tag", "branch") if key in table), "")
                line += f" @ git+{table['git'].removeprefix('git+')}{revision}"
                line += f"#subdirectory={table['subdirectory']}" if "subdirectory" in table else ""
            elif place := table.get("url") or table.get("path") or table.get("file"):
                line += f" @ {place}"
            else:
                line += specifier(table.get("version", ""))
            yield f"{line} ; {markers}" if (markers := " and ".join(_markers(table))) else line
