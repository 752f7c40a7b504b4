from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

from polygraph.commands.registry import Help, command, note_interruption
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import project_root
from polygraph.core.monitor import Monitor


@command()
def analyze(
    monitor: Monitor,
    target: Annotated[str, Help("A Python, JavaScript or TypeScript file, or a folder.")],
    *,
    callers: Annotated[str | None, Help("List the project's calls that lead to this function.", "NAME")] = None,
    callees: Annotated[str | None, Help("List the calls that this function leads to.", "NAME")] = None,
    depth: Annotated[int | None, Help("How many calls away to look.  [default: 1]", "N")] = None,
) -> Report:
    """List functions, signatures, syntax errors, imported symbols and calls, without running any of the code.

    TARGET is a file or a folder. NAME is a function, Class.method or FILE::name.
    """
    from polygraph.core.settings import load_settings
    from polygraph.functions.source.analysis import Analysis, target_files
    from polygraph.functions.source.index import Index

    queries = {key: name for key, name in (("callers", callers), ("callees", callees)) if name is not None}
    if depth is not None and (depth < 1 or not queries):
        raise Refusal("bad-option", "--depth counts from 1, and needs --callers or --callees.", "Mend it or drop it.")
    files, settings = target_files(target), load_settings(Path(target))
    index, servers = Index(project_root(Path(target)), thorough=True, also=files), None
    if settings.language_servers:
        from polygraph.execution.interpreter import environment_without_keys
        from polygraph.functions.source.servers import LanguageServers

        environment = environment_without_keys(settings.secret_names)
        servers = LanguageServers(
            settings.language_servers, index.root, index.library, environment, lambda: monitor.cancelled
        )
        index.fallback = servers.resolve
    analysis, read, listings = Analysis(index, files), [], []
    answer: dict[str, Any] = {}
    try:
        for file in takewhile(lambda _: not monitor.cancelled, files):
            index.library.facts(file)
            read.append(file)
            listings += [] if queries else [analysis.listing(file)]
        for key, name in () if monitor.cancelled else queries.items():
            places = takewhile(lambda _: not monitor.cancelled, analysis.named(name))
            answer[key] = [analysis.query(place, callers=key == "callers", depth=depth or 1) for place in places]
    finally:
        if servers:
            servers.close()
    answer |= {"stats": analysis.stats(None)} if queries else {"files": listings, "stats": analysis.stats(listings)}
    report = Report("analyze", notes=analysis.notes(read) + (servers.notes if servers else []), answer=answer)
    return note_interruption(report) if monitor.cancelled else report
