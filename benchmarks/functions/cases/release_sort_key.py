import re

BRANCH = re.compile(r"release/(\d{1,3})\.(\d{1,3})(-rc(\d{1,2})?)?")
FINAL = 100


def release_sort_key(branch: str) -> tuple[int, int, int] | None:
    """Orders release branches, candidates before the final one. None for other branches."""
    match = BRANCH.fullmatch(branch)
    if match is None:
        return None
    candidate = int(match[4]) if match[3] else FINAL
    return int(match[1]), int(match[2]), candidate
