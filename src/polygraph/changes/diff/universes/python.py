"""The Python half of a universe."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from polygraph.changes.diff.contract import Side, Universe
from polygraph.changes.diff.universes import builds
from polygraph.changes.diff.universes.cache import Stopped, Unbuilt
from polygraph.changes.diff.universes.distributions import installed_packages
from polygraph.changes.diff.universes.installer import Installer, is_unreachable
from polygraph.changes.diff.universes.interpreters import Interpreter, choose_interpreter, usual_interpreter
from polygraph.changes.diff.universes.manifests import Manifest
from polygraph.changes.diff.universes.problems import problem
from polygraph.changes.diff.universes.project import Project, read_project
from polygraph.changes.diff.universes.requirements import name_of
from polygraph.changes.diff.universes.resolution import Resolver, moved_floors, python_in


class PythonBuilder:
    def __init__(self, universe: Universe, installer: Installer, named: str | None, checkout: Path | None) -> None:
        self._universe, self._side = universe, universe.side
        self._installer = installer
        self._named = named
        self._checkout = checkout
        self._metadata: list[Path] = []

    def build(self, other: Side | None, with_tests: bool) -> None:
        universe, project, theirs = self._universe, None, None
        universe.python = usual_interpreter(self._named, self._checkout)
        universe.roots = builds.roots_of(Manifest(self._side.tree), self._side.tree)
        with suppress(Unbuilt, OSError):  # the other side reports its own troubles
            theirs = read_project(other) if other else None
        is_isolated = False
        try:
            project = read_project(self._side)
            if not project.is_bare:
                interpreter = self._choose(project, theirs)
                if project.manifests[0].is_dynamic or project.manifests[0].generates:
                    project = read_project(self._side, lambda manifest: self._build(manifest, interpreter))
                self._make_importable(project)
                is_isolated = self._install(project, theirs, interpreter, with_tests)
        except (Unbuilt, OSError) as error:
            is_same = bool(project and theirs and project.fingerprint == theirs.fingerprint)
            consequence = f"It runs with the packages of {universe.python} instead"
            if not is_same:
                consequence += ", so a change of dependencies is not compared"
            problem(universe, f"the environment could not be built: {error}. {consequence}", is_grave=not is_same)
            if project:
                universe.packages |= installed_packages(Path(universe.python).parents[1], project.run.requirements, "")
        path = [*map(str, universe.roots), *map(str, self._metadata), *self._inherited_path(is_isolated)]
        universe.environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(path))
        universe.readable += (*path, str(Path(universe.python).parents[1]))

    def _inherited_path(self, is_isolated: bool) -> Iterator[str]:
        """An entry within the user's checkout means the same place in this tree."""
        for entry in filter(None, self._universe.environment.get("PYTHONPATH", "").split(os.pathsep)):
            path = Path(entry).resolve()
            if self._checkout and path.is_relative_to(checkout := self._checkout.resolve()):
                yield str(self._side.tree / path.relative_to(checkout))
            elif not is_isolated:
                yield str(path)

    def _choose(self, project: Project, theirs: Project | None) -> Interpreter:
        """One that suits both sides is preferred, so that what differs between Pythons is not laid to the change."""
        needed, also = project.manifests[0].python, theirs.manifests[0].python if theirs else ""
        wishes = [[project.python, needed]] if project.python else []
        interpreter = choose_interpreter(self._named, self._checkout, [*wishes, [needed, also], [needed]])
        if not self._named and not interpreter.fits(needed):
            message = f"it needs Python {needed}, and runs on {interpreter.version} since no such Python was found"
            problem(self._universe, message, "Install that Python, or name it with --python.")
        return interpreter

    def _build(self, manifest: Manifest, interpreter: Interpreter) -> None:
        try:
            builds.build(manifest, self._side, interpreter, self._installer)
        except (Unbuilt, OSError) as error:
            if manifest.is_dynamic and not (self._side.tree / "requirements.txt").exists():
                consequence = "Its dependencies are unknown"
            else:
                consequence = "It runs without compiled or generated files"
            message = f"the project could not be built: {error}. {consequence}"
            problem(self._universe, message, "Check that `pip install .` works.", is_grave=manifest.is_dynamic)

    def _make_importable(self, project: Project) -> None:
        universe, side = self._universe, self._side
        universe.version = project.manifests[0].version
        if side.release:
            universe.roots = [side.tree]
            return
        roots = [root for manifest in project.manifests for root in builds.roots_of(manifest, side.tree)]
        universe.roots = list(dict.fromkeys(roots))
        for manifest in project.manifests:
            builds.write_generated(manifest, side)
            if manifest.name:
                version = manifest.version or builds.described_version(side)
                universe.version = universe.version or version
                self._metadata.append(builds.write_metadata(manifest, version, self._installer))

    def _resolve(self, project: Project, theirs: Project | None, resolver: Resolver, wanted: list[str]) -> list[str]:
        limits, locked = project.run.constraints, list(map(name_of, project.pins))
        if theirs and not project.pins and not self._side.release:
            for floors in moved_floors(wanted, theirs.run.requirements):
                with suppress(Unbuilt):
                    return resolver.resolve(wanted, limits + floors, may_build=False)
        # A lock may hold several versions of a package, and not say when each applies.
        firm = [pin for pin in project.pins if ";" in pin or locked.count(name_of(pin)) == 1]
        try:
            return resolver.resolve(wanted, limits + firm, project.pins)
        except Unbuilt as error:
            if not firm or isinstance(error, Stopped) or is_unreachable(error):
                raise
            pins = resolver.resolve(wanted, limits, project.pins)
            is_same = theirs is not None and theirs.fingerprint == project.fingerprint
            message = f"some locked versions could not be used, so others were chosen: {error}"
            problem(self._universe, message, "Bring the lock file up to date.", is_grave=not is_same)
            return pins

    def _with_tests(self, project: Project, resolver: Resolver, pins: list[str]) -> Path | None:
        """The run-time versions stay as they are, whatever the tests ask for."""
        taken = set(map(name_of, pins))
        asked = [line for line in project.tests.requirements if name_of(line) not in taken or "[" in line]
        asked += resolver.kept_archives(project.tests)
        cause = None
        for tools in [asked, []] if asked else [[]]:
            try:
                found = resolver.install(resolver.resolve([*pins, *tools, "pytest"], [], project.pins))
            except Unbuilt as error:
                cause = error
                if isinstance(error, Stopped) or is_unreachable(error):
                    break
            else:
                if cause:
                    problem(self._universe, f"of what its tests need, only pytest was installed: {cause}")
                return found
        if pins:
            problem(self._universe, f"pytest could not be installed: {cause}")
        return None

    def _install(self, project: Project, theirs: Project | None, interpreter: Interpreter, with_tests: bool) -> bool:
        universe = self._universe
        occasion = sorted([project.fingerprint, theirs.fingerprint]) if theirs else date.today()
        resolver = Resolver(self._installer, interpreter, occasion, list(project.run.indexes))
        if project.run.skipped:
            problem(universe, f"these requirements were left out: {', '.join(project.run.skipped[:5])}")
        wanted = project.run.requirements + resolver.kept_archives(project.run)
        own = {name_of(manifest.name) for manifest in project.manifests}
        pins = self._resolve(project, theirs, resolver, wanted)
        environment = self._with_tests(project, resolver, pins) if with_tests else None
        if with_tests and not environment and not pins and not (theirs and theirs.run.requirements):
            return False  # it needs nothing, and the user's own Python may have pytest
        environment = environment or resolver.install(pins)
        universe.python = python_in(environment)
        needed = installed_packages(environment, pins + wanted, interpreter.version)
        universe.packages |= {name: package for name, package in needed.items() if name not in own}
        search = [os.path.dirname(universe.python), universe.environment.get("PATH", os.defpath)]
        universe.environment |= {"VIRTUAL_ENV": str(environment), "PATH": os.pathsep.join(search)}
        universe.environment.pop("PYTHONHOME", None)
        return True
