from random import Random

from polygraph.machines.state.probe import Probe


def test_every_write_is_noticed_and_placed():
    random, values = Random(0), [0, 1, True, None]
    for _ in range(5000):
        objects = [random.choices(values, k=random.randrange(3)) for _ in range(3)] + [{"a": 0}]
        before = list(map(repr, objects))
        probe = Probe(objects, [(3, objects[3])])
        for items in random.sample(objects[:3], random.randrange(3)):
            items[:] = random.choices(values, k=random.randrange(9))
        if random.random() < 0.3:
            objects[3][random.choice(["a", "b"])] = objects[3].pop("a")
        written = {at for at, text in enumerate(before) if repr(objects[at]) != text}
        assert probe.untouched() == (not written) == (not probe.changed())
        assert written <= probe.changed()
