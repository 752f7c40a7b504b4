import sys
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location

import pytest

from polygraph import Machine, action, emit
from polygraph.runtime import BadPayload, Failed, Runtime, UnknownMachine, Worker


@dataclass
class Bell(Machine):
    __test__ = False
    rings: int = 0

    @action
    def ring(self):
        self.rings += 1
        emit("chime")


@pytest.fixture
def runtime(url):
    with Runtime(url, [Bell]) as runtime:
        runtime.create("Bell", "b", action="ring")
        yield runtime


def test_a_misspelt_machine_field_or_handler_is_refused_and_not_taken_for_nothing(runtime):
    assert runtime.instances("Bell", where={"rings": 7}) == []
    with pytest.raises(UnknownMachine, match="Bell"):
        runtime.instances("Bel")
    with pytest.raises(BadPayload, match="rings"):
        runtime.instances(where={"ring": 1})
    with pytest.raises(BadPayload, match="chime"):
        Worker(runtime, {"chimes": print})


def test_a_listed_task_serves_in_place_of_its_id(runtime):
    def fail(job):
        raise Failed("cracked")

    Worker(runtime, {"chime": fail}).run(until_idle=True)
    runtime.discard(*runtime.tasks(status="dead"), by="ops")
    assert runtime.tasks() == []


def test_a_module_that_is_imported_again_from_another_file_still_runs(write, monkeypatch):
    for folder in ("old", "new"):
        source = "class Lamp(Machine):\n    @action\n    def flip(self):\n        self.on = True\n"
        spec = spec_from_file_location("lamp", write(source, f"{folder}/lamp.py"))
        monkeypatch.setitem(sys.modules, "lamp", module := module_from_spec(spec))
        spec.loader.exec_module(module)
    with Runtime("sqlite:///lamps.db", [module.Lamp]) as runtime:
        assert runtime.create("Lamp", "a", action="flip").accepted
