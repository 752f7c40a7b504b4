import os
import tempfile
import uuid
from pathlib import Path
from typing import Annotated

from polygraph.commands.machine import Python
from polygraph.commands.models import MaxTokens, ModelName, NoModel, ShowPrompts, optional_gateway
from polygraph.commands.probe import AllowNetwork, AllowSubprocess, AllowWrite, Level, WorkerMemory, worker_setup
from polygraph.commands.registry import Help, command
from polygraph.commands.spreading import ClusterAddress, on_cluster
from polygraph.core.errors import Refusal
from polygraph.core.evidence import Report
from polygraph.core.files import project_root
from polygraph.core.monitor import Monitor


@command(pins=True, records=True)
def diff(
    monitor: Monitor,
    target: Annotated[str | None, Help("A revision range, or a GitHub pull request by URL or number.")] = None,
    *,
    old: Annotated[str | None, Help("A folder, a revision, or name==version.", "SIDE")] = None,
    new: Annotated[str | None, Help("The new side, in the same forms.  [default: the working tree]", "SIDE")] = None,
    description: Annotated[str | None, Help("What the change claims; - reads standard input.", "FILE")] = None,
    only: Annotated[tuple[str, ...], Help("Compare only this module, class or function. Repeatable.", "MODULE")] = (),
    budget: Annotated[float | None, Help("Time for the whole search.  [default: 20]", "SECONDS")] = None,
    seed: Annotated[int | None, Help("Where the search's choices start.  [default: 0]", "N")] = None,
    fetch_changelogs: Annotated[
        bool, Help("For a bump, also read the web page that a package names as its changelog.")
    ] = False,
    cluster: ClusterAddress = None,
    max_memory: WorkerMemory = None,
    sandbox: Level = None,
    allow_network: AllowNetwork = False,
    allow_write: AllowWrite = (),
    allow_subprocess: AllowSubprocess = False,
    python: Python = None,
    control_review: Annotated[
        bool, Help("Also have a model review the change by reading, and execute what it predicts.")
    ] = False,
    model: ModelName = None,
    max_tokens: MaxTokens = None,
    show_prompts: ShowPrompts = False,
    no_model: NoModel = False,
) -> Report:
    """Run the code before and after a change, side by side, and rule on what is claimed of it.

    With no TARGET, the working tree is compared with its merge base. TARGET is a range such as main..HEAD, or a GitHub
    pull request. Two releases are compared with: polygraph diff --old packaging==21.3 --new packaging==24.1
    """
    from polygraph.changes.diff.run import Aids, examine_change
    from polygraph.changes.diff.sides import open_change
    from polygraph.core.settings import load_settings, overridden

    settings = load_settings(Path.cwd())
    bounds = overridden(settings.diff, budget=budget, seed=seed, max_memory=max_memory, only=list(only) or None)
    setup = worker_setup(settings, bounds, python, sandbox, allow_network, allow_write, allow_subprocess)
    if control_review and no_model:
        raise Refusal(
            "bad-option", "--control-review needs a model, and --no-model forbids one.", "Leave one of them out."
        )
    if control_review and not (settings.models or model):
        from polygraph.llm.catalog import no_model as none_configured

        raise none_configured("--control-review")
    gateway = optional_gateway(settings, Path.cwd(), monitor, model, max_tokens, show_prompts, no_model)
    if gateway and control_review:
        gateway.require("--control-review", "review")
    tavily = None
    if (gateway or fetch_changelogs) and not show_prompts and os.environ.get(settings.search.api_key_env, "").strip():
        from polygraph.llm.tavily import Tavily

        tavily = Tavily(settings.search, uuid.uuid4().hex, str(project_root(Path.cwd())))
    report, scouting = Report("diff"), None
    with tempfile.TemporaryDirectory(prefix="polygraph-", ignore_cleanup_errors=True) as scratch:
        change = open_change(target, old, new, description, Path(scratch), setup.python)
        with on_cluster(cluster, settings, [change.old.tree, change.new.tree], report.notes, sandbox) as executor:
            if executor:
                from polygraph.changes.diff.scouts import send_scouts

                scouting = send_scouts(executor, change, setup, bounds, monitor)
        aids = Aids(fetch_changelogs, tavily, gateway, control_review, scouting)
        report.subjects.append(examine_change(change, setup, bounds, monitor, aids))
    return report
