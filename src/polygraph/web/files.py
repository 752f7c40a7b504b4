"""What the pages load, and answers that are whole documents."""

import html
import re
from importlib.resources import files
from pathlib import PurePosixPath

from starlette.responses import Response

from polygraph.core.errors import Refusal

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_NAME = re.compile(r"(?:[\w-]+/){0,3}[\w-][\w.-]{0,80}", re.ASCII)
_OWN_POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy" content="([^"]*)"')


def static_file(name: str) -> Response:
    """Those under `shared/` are the report's own."""
    is_shared = name.startswith("shared/")
    folder = files("polygraph.render.html") if is_shared else files("polygraph.web") / "static"
    kind = _TYPES.get(PurePosixPath(name).suffix)
    if not (kind and _NAME.fullmatch(name) and (file := folder / name.removeprefix("shared/")).is_file()):
        raise Refusal("not-found", f"There is no file `{name[:80]}`.", "Start from /.")
    return Response(file.read_bytes(), media_type=kind)


def text_response(text: str, kind: str, headers: dict[str, str] | None = None) -> Response:
    return Response(text.encode(errors="backslashreplace"), headers=headers, media_type=kind)


def whole_page(text: str) -> Response:
    """It names the digests of its own style and script. Under the server's policy as well, neither would run."""
    own = _OWN_POLICY.search(text)
    policy = html.unescape(own[1]) if own else "default-src 'none'"
    return text_response(text, "text/html", {"Content-Security-Policy": f"{policy}; frame-ancestors 'self'"})
