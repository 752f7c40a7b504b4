from dataclasses import dataclass

COMMON_FLAGS = ["-Wall", "-std=c17"]


@dataclass
class Build:
    optimisation: int
    sanitise: bool = False


def compiler_flags(build: Build) -> str:
    """The options with which each file of a build is compiled."""
    flags = COMMON_FLAGS
    if build.sanitise:
        flags += ["-g", "-fsanitize=address"]
    return " ".join([*flags, f"-O{build.optimisation}"])
