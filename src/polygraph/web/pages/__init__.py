"""What `web export` makes of the web app's files."""

from importlib.resources import files
from string import Template


def static_text(name: str) -> str:
    """As it is served under /static/. Those under `shared/` are the report's own."""
    folder = files("polygraph.render.html") if name.startswith("shared/") else files("polygraph.web") / "static"
    return (folder / name.removeprefix("shared/")).read_text("utf-8")


def app_page() -> str:
    styles = ("shared/report", "shared/witness", "shared/dashboard", "shell", "controls", "pages")
    return _page("Polygraph", styles, ("shared/report", "shared/witness"), "app")


def console_page() -> str:
    return _page("Polygraph console", ("shared/report", "shell", "controls", "console"), ("shared/report",), "console")


def _page(title: str, styles: tuple[str, ...], scripts: tuple[str, ...], module: str) -> str:
    tags = [f'<link rel="stylesheet" href="static/{name}.css">' for name in styles]
    tags += [f'<script src="static/{name}.js"></script>' for name in scripts]
    tags.append(f'<script type="module" src="static/{module}.js"></script>')
    shell = Template((files(__name__) / "shell.html").read_text("utf-8"))
    return shell.substitute(title=title, assets="\n    ".join(tags))
