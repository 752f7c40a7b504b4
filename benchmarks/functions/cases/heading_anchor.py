import re

_known: dict[str, str] = {}


def heading_anchor(heading: str) -> str:
    """The fragment that links to a heading."""
    if heading not in _known:
        if len(_known) >= 256:
            _known.clear()
        _known[heading] = re.sub(r"[^a-z0-9]+", "-", heading.lower()).strip("-") or "section"
    return _known[heading]
