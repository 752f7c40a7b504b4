"""Settings from the user's file and the project's. A cloned project can never name a command to run."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from polygraph.core.errors import Refusal, newer_format, suggest
from polygraph.core.files import project_root, read_text, shown
from polygraph.core.resources import parse_size

SETTINGS_FORMAT = 1
DEFAULT_BUDGET = 5.0
_USER_ONLY = ("trusted_projects", "models", "api_key_env", "base_url", "only_under", "endpoint")
_TRUSTED_ONLY = ("python", "language_servers", "test_command")
#: For each setting that was left out: its file, its dotted name (empty for the whole file), and why.
Ignored = list[tuple[Path, str, Refusal]]


class CheckSettings(msgspec.Struct, forbid_unknown_fields=True):
    max_states: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_depth: Annotated[int, msgspec.Meta(ge=0)] | None = None
    max_memory: str | int | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 120.0
    step_timeout: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 2.0
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    keep_going: bool = False
    engine: Literal["auto", "reference", "tables"] = "auto"
    validate: Literal["sample", "all"] = "sample"
    symmetry: bool = True
    widen: bool = False

    def __post_init__(self) -> None:
        if self.max_memory is not None:
            parse_size(self.max_memory)


class ProbeSettings(msgspec.Struct, forbid_unknown_fields=True):
    #: With neither this nor `calls`, DEFAULT_BUDGET.
    budget: Annotated[float, msgspec.Meta(gt=0, le=10**9)] | None = None
    repair_budget: Annotated[float, msgspec.Meta(ge=0, le=10**9)] = 20.0
    call_timeout: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 2.0
    calls: Annotated[int, msgspec.Meta(ge=1)] | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    workers: Annotated[int, msgspec.Meta(ge=1, le=256)] | None = None
    max_memory: str | int = "2G"
    #: Patterns of paths, from the project's root, that a folder's probe leaves out.
    exclude: list[str] = []

    def __post_init__(self) -> None:
        parse_size(self.max_memory)


class DiffSettings(msgspec.Struct, forbid_unknown_fields=True):
    budget: Annotated[float, msgspec.Meta(gt=0, le=10**9)] = 20.0
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    max_memory: str | int = "2G"
    only: list[str] = []

    def __post_init__(self) -> None:
        parse_size(self.max_memory)


class WatchSettings(msgspec.Struct, forbid_unknown_fields=True):
    #: Folders outside which the hooks do nothing. Empty means everywhere.
    only_under: list[str] = []
    #: With `stop`, the agent waits for the review of its turn.
    deliver: Literal["prompt", "stop"] = "prompt"
    #: Seconds of search for one turn.
    budget: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 20.0
    #: Patterns of paths, from the project's root, whose edits are not reviewed.
    exclude: list[str] = []
    test_command: Annotated[list[str], msgspec.Meta(min_length=1)] | str | None = None
    test_timeout: Annotated[float, msgspec.Meta(gt=0, le=3600)] = 300.0
    #: Which claims that cannot be run go to the stronger model.
    confirm: Literal["all", "high", "none"] = "all"
    max_claims: Annotated[int, msgspec.Meta(ge=0, le=50)] = 6
    include_request: bool = True
    min_score: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.25
    max_findings: Annotated[int, msgspec.Meta(ge=0, le=50)] = 2
    max_to_agent: Annotated[int, msgspec.Meta(ge=0, le=50)] = 5


class RunSettings(msgspec.Struct, forbid_unknown_fields=True):
    #: Paths in both are from the project's root.
    database: str | None = None
    machines: list[str] = []
    #: A file of trusted keys, one of which must have admitted each machine.
    require_admission: str | None = None


class DashboardSettings(msgspec.Struct, forbid_unknown_fields=True):
    theme: Literal["auto", "light", "dark"] = "auto"
    density: Literal["comfortable", "compact"] = "comfortable"
    accent: Annotated[str, msgspec.Meta(pattern=r"^(#[0-9a-fA-F]{6}|[a-z]{3,12})\Z")] | None = None


_Dollars = Annotated[float, msgspec.Meta(ge=0, le=10**6)]
#: With no password and no query, since reports show it.
_Address = Annotated[str, msgspec.Meta(pattern=r"^https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[^\s@?#]*)?\Z")]


class GateSettings(msgspec.Struct, forbid_unknown_fields=True):
    """Machines are named from the project's root, as FILE or FILE::Class."""

    #: The branch that changes are merged into. By default the repository's own.
    base: str | None = None
    #: Patterns of machines that are left out altogether.
    exclude: list[str] = []
    #: For each part, patterns of the machines that go without it.
    skip: dict[Literal["grade", "evolve"], list[str]] = {}
    traces: dict[str, str] = {}
    snapshots: dict[str, str] = {}
    #: A fraction, or above 1 a percentage.
    min_grade: Annotated[float, msgspec.Meta(ge=0, le=100)] = 0.0
    diff: bool = True
    endpoint: _Address | None = None

    @property
    def least_grade(self) -> float:
        return self.min_grade / 100 if self.min_grade > 1 else self.min_grade


class ModelSettings(msgspec.Struct, forbid_unknown_fields=True):
    provider: str | None = None
    model: str | None = None
    base_url: _Address | None = None
    api_key_env: str | None = None
    #: For a million tokens in, and out.
    price: tuple[_Dollars, _Dollars] | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=10**6)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] | None = None
    #: As for --model: which one is asked if this one declines.
    on_refusal: str | None = None
    #: For Claude Code.
    command: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None


class BudgetSettings(msgspec.Struct, forbid_unknown_fields=True):
    per_run: _Dollars = 0.5
    per_day: _Dollars = 5.0
    total: _Dollars | None = None


class PrivacySettings(msgspec.Struct, forbid_unknown_fields=True):
    #: Patterns of files that are never sent, besides the built-in ones.
    exclude: list[str] = []


class SearchSettings(msgspec.Struct, forbid_unknown_fields=True):
    """Tavily. Its caps count searches."""

    api_key_env: str = "TAVILY_API_KEY"
    base_url: _Address = "https://api.tavily.com"
    per_run: Annotated[int, msgspec.Meta(ge=0)] = 5
    per_day: Annotated[int, msgspec.Meta(ge=0)] = 30


_TABLES = {
    "check": CheckSettings,
    "probe": ProbeSettings,
    "diff": DiffSettings,
    "watch": WatchSettings,
    "gate": GateSettings,
    "run": RunSettings,
    "dashboard": DashboardSettings,
    "budget": BudgetSettings,
    "privacy": PrivacySettings,
    "search": SearchSettings,
}
_Table = TypeVar("_Table", CheckSettings, ProbeSettings, DiffSettings, WatchSettings, DashboardSettings, GateSettings)


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    format: int = SETTINGS_FORMAT
    python: str | None = None
    trusted_projects: list[str] = []
    models: dict[str, ModelSettings] = {}
    budget: BudgetSettings = msgspec.field(default_factory=BudgetSettings)
    privacy: PrivacySettings = msgspec.field(default_factory=PrivacySettings)
    search: SearchSettings = msgspec.field(default_factory=SearchSettings)
    check: CheckSettings = msgspec.field(default_factory=CheckSettings)
    probe: ProbeSettings = msgspec.field(default_factory=ProbeSettings)
    diff: DiffSettings = msgspec.field(default_factory=DiffSettings)
    watch: WatchSettings = msgspec.field(default_factory=WatchSettings)
    run: RunSettings = msgspec.field(default_factory=RunSettings)
    gate: GateSettings = msgspec.field(default_factory=GateSettings)
    dashboard: DashboardSettings = msgspec.field(default_factory=DashboardSettings)
    #: The command that starts a language server, as a list of words, by language.
    language_servers: dict[Literal["python", "javascript", "typescript"], list[str]] = {}

    @property
    def secret_names(self) -> list[str]:
        """Environment variables that hold keys."""
        return [self.search.api_key_env, *(model.api_key_env for model in self.models.values() if model.api_key_env)]


def user_settings_file() -> Path:
    if named := os.environ.get("POLYGRAPH_CONFIG"):
        return Path(named)
    # The usual case, without platformdirs, which takes a twentieth of the Stop hook's time to load.
    if sys.platform == "linux" and "XDG_CONFIG_HOME" not in os.environ and os.path.isabs(os.environ.get("HOME", "")):
        return Path(os.environ["HOME"], ".config", "polygraph", "config.toml")
    import platformdirs

    return platformdirs.user_config_path("polygraph") / "config.toml"


def load_settings(target: Path, ignored: Ignored | None = None) -> Settings:
    """The user's settings, overridden by those of the project that holds `target`.

    Given `ignored`, what would be refused goes there instead, and the rest still counts.
    """
    named, user_file = os.environ.get("POLYGRAPH_CONFIG"), user_settings_file()
    has_file = named or os.path.isfile(user_file)
    user = _usable(lambda: _read_toml(user_file), user_file, ignored) if has_file else {}
    root = project_root(target)
    file = root / "polygraph.toml" if os.path.isfile(root / "polygraph.toml") else root / "pyproject.toml"
    project = _usable(lambda: _project_table(file), file, ignored)
    trusted = lies_under(root, user.get("trusted_projects", ()))
    for within in (project, project.get("search", {}), project.get("watch", {}), project.get("gate", {})):
        for key in [key for key in within if key in _USER_ONLY or (key in _TRUSTED_ONLY and not trusted)]:
            remedy = f"Move it to {user_file}"
            remedy += "." if key in _USER_ONLY else ", or list this project under `trusted_projects` there."
            error = Refusal(
                "untrusted-setting", f"A project cannot set `{key}`.", remedy, shown(file), _line(file, key)
            )
            _ignore(ignored, file, key, error)
            del within[key]
    if os.sep in project.get("python", ""):
        project["python"] = str(root / Path(project["python"]).expanduser())
    tables = {name: user.get(name, {}) | project.get(name, {}) for name in _TABLES}
    for table in ("budget", "search"):  # a project can only lower a cap
        caps = msgspec.convert(user.get(table, {}), _TABLES[table])
        for name, asked in project.get(table, {}).items():
            tables[table][name] = asked if (cap := getattr(caps, name)) is None else min(asked, cap)
    tables["privacy"]["exclude"] = [each for of in (user, project) for each in of.get("privacy", {}).get("exclude", ())]
    return msgspec.convert(user | project | tables, Settings)


def overridden(settings: _Table, **options: object) -> _Table:
    """`settings` with each option that is not None."""
    given = {name: value for name, value in options.items() if value is not None}
    try:
        return msgspec.convert(msgspec.structs.asdict(settings) | given, type(settings))
    except msgspec.ValidationError as error:
        cause, _, name = str(error).partition(" - at `$.")
        flag = "--" + name.rstrip("`").replace("_", "-")
        raise Refusal("bad-option", f"{flag} is out of range. {cause}.", "Give a value within the range.") from None


def lies_under(folder: Path, others: Iterable[str]) -> bool:
    """Only an absolute path counts, or one from `~`: a relative one would match whichever project is open."""
    paths = filter(os.path.isabs, map(os.path.expanduser, others))
    return any(folder.resolve().is_relative_to(os.path.realpath(path)) for path in paths if "\0" not in path)


def _project_table(file: Path) -> Any:
    if file.name == "polygraph.toml":
        return _read_toml(file)
    # Another tool's broken table is no reason to refuse.
    if os.path.isfile(file) and b"polygraph" in file.read_bytes().replace(b"\0", b""):
        tools = _read_toml(file).get("tool")
        return tools.get("polygraph", {}) if isinstance(tools, dict) else {}
    return {}


def _ignore(ignored: Ignored | None, file: Path, key: str, refusal: Refusal) -> None:
    if ignored is None:
        raise refusal
    ignored.append((file, key, refusal))


def _usable(read: Callable[[], Any], file: Path, ignored: Ignored | None) -> dict[str, Any]:
    table = None
    try:
        return _validated(table := read(), file)
    except Refusal as refusal:
        if ignored is None or not isinstance(table, dict) or refusal.slug == "newer-format":
            _ignore(ignored, file, "", refusal)
            return {}
    usable: dict[str, Any] = {}
    for name, value in _underscored(table).items():
        # A model's table stands or falls whole: without its `base_url`, code would go to another address.
        is_table = isinstance(value, dict) and (name in _TABLES or name == "models")
        for key, part in (
            ((f"{name}.{key}", {key: item}) for key, item in value.items()) if is_table else [(name, value)]
        ):
            try:
                valid = _validated({name: part}, file)[name]
                usable[name] = usable.get(name, {}) | valid if is_table else valid
            except Refusal as refusal:
                _ignore(ignored, file, key.replace("-", "_"), refusal)
    return usable


def _read_toml(file: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        message = f"The file is not valid TOML: {error}."
        raise Refusal("bad-settings", message, "Mend the syntax.", shown(file), line and int(line[1])) from None


def _underscored(table: Any) -> Any:
    return {key.replace("-", "_"): value for key, value in table.items()} if isinstance(table, dict) else table


def _validated(table: Any, file: Path) -> dict[str, Any]:
    table = _underscored(table)
    if isinstance(table, dict):
        if isinstance(table.get("format"), int) and table["format"] > SETTINGS_FORMAT:
            raise newer_format("file", table["format"], shown(file), _line(file, "format"))
        table |= {name: _underscored(table.get(name, {})) for name in _TABLES}
        if isinstance(table.get("models"), dict):
            table["models"] = {role: _underscored(model) for role, model in table["models"].items()}
            _refuse_pasted_keys(table["models"].values(), file)
        _refuse_pasted_keys([table["search"]], file)
    try:
        msgspec.convert(table, Settings)
    except Refusal as error:
        raise Refusal("bad-settings", error.message, error.remedy, shown(file), _line(file, "max_memory")) from None
    except msgspec.ValidationError as error:
        unknown = re.search(r"unknown field `(.*?)`", str(error))
        key = unknown[1] if unknown else str(error).rstrip("`").rpartition(".")[2]
        remedy = "docs/reference.md lists the settings and their types."
        if key == "base_url" and not unknown:
            message, remedy = "`base_url` is no plain address.", 'Give one such as "http://127.0.0.1:8080/v1".'
            raise Refusal("bad-settings", message, remedy, shown(file), _line(file, key)) from None
        if unknown and "$.models" in str(error):
            remedy = suggest(key, ModelSettings.__struct_fields__)
        elif unknown and (homes := [name for name, kind in _TABLES.items() if key in kind.__struct_fields__]):
            remedy = f"Move it into the `{homes[0]}` table."
        elif unknown:
            within = next((kind for name, kind in _TABLES.items() if f"$.{name}" in str(error)), Settings)
            remedy = suggest(key, within.__struct_fields__)
        message = f"A setting is wrong: {str(error).replace('$.', '')}."
        raise Refusal("bad-settings", message, remedy, shown(file), _line(file, key)) from None
    return dict(table)


def _refuse_pasted_keys(tables: Iterable[Any], file: Path) -> None:
    """Without quoting them, since a variable's name is shown in reports."""
    remedy = 'Put the key in an environment variable, and give that variable\'s name: api_key_env = "MY_KEY".'
    for table in tables:
        if isinstance(table, dict) and "api_key" in table:
            raise Refusal("bad-settings", "Settings cannot hold a key.", remedy, shown(file), _line(file, "api_key"))
        name = table.get("api_key_env") if isinstance(table, dict) else None
        is_plausible = isinstance(name, str) and name.isidentifier() and not re.search(r"(?=[^_]*\d)[^_]{16}", name)
        if isinstance(name, str) and name not in os.environ and not is_plausible:
            message = "`api_key_env` seems to hold a key, and not the name of a variable."
            raise Refusal("bad-settings", message, remedy, shown(file), _line(file, "api_key_env"))


def _line(file: Path, key: str) -> int | None:
    pattern = re.compile(rf"\s*(\[[\w.]*)?{re.escape(key).replace('_', '[-_]')}\b")
    return next((number for number, text in enumerate(read_text(file).split("\n"), 1) if pattern.match(text)), None)
