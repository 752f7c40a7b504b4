"""The benchmark models for Spin: one process, one loop, and one `d_step` for each action with its arguments.

The invariant is one more guarded option, so it is judged once in each state and adds no states.
"""

from collections.abc import Iterable
from itertools import combinations

#: Declarations; each move's guard and body; and the condition that breaks the invariant.
Model = tuple[str, list[tuple[str, str]], str]


def every(conditions: Iterable[str]) -> str:
    return f"({' && '.join(conditions) or 'true'})"


def some(conditions: Iterable[str]) -> str:
    return f"({' || '.join(conditions) or 'false'})"


def twophase(N: int) -> Model:
    """A manager is 0 working, 1 prepared, 2 committed or 3 aborted. The coordinator is 0 until it decides."""
    declarations = f"byte rm[{N}]; byte tm; bool tmPrepared[{N}]; bool msgPrepared[{N}]; bool msgCommit, msgAbort;"
    moves = [
        ("tm == 0 && " + every(f"tmPrepared[{i}]" for i in range(N)), "tm = 1; msgCommit = 1"),
        ("tm == 0", "tm = 2; msgAbort = 1"),
    ]
    for i in range(N):
        moves += [
            (f"tm == 0 && msgPrepared[{i}]", f"tmPrepared[{i}] = 1"),
            (f"rm[{i}] == 0", f"rm[{i}] = 1; msgPrepared[{i}] = 1"),
            (f"rm[{i}] == 0", f"rm[{i}] = 3"),
            ("msgCommit", f"rm[{i}] = 2"),
            ("msgAbort", f"rm[{i}] = 3"),
        ]
    return declarations, moves, every(some(f"rm[{i}] == {decision}" for i in range(N)) for decision in (2, 3))


def philosophers(N: int) -> Model:
    """A phase is 0 thinking, 1 hungry, 2 holding one fork or 3 eating."""
    moves = []
    for seat in range(N):
        first, second = (f"frk[{fork}]" for fork in sorted((seat, (seat + 1) % N)))
        phase = f"phase[{seat}]"
        moves += [
            (f"{phase} == 0", f"{phase} = 1"),
            (f"{phase} == 1 && !{first}", f"{first} = 1; {phase} = 2"),
            (f"{phase} == 2 && !{second}", f"{second} = 1; {phase} = 3"),
            (f"{phase} == 3", f"{first} = 0; {second} = 0; {phase} = 0"),
        ]
    clash = some(f"(phase[{seat}] == 3 && phase[{(seat + 1) % N}] == 3)" for seat in range(N))
    return f"byte phase[{N}]; bool frk[{N}];", moves, clash


def paxos(A: int, V: int, B: int) -> Model:
    """Messages are flags. Ballots and values count from one, so that zero means none."""
    declarations = (
        f"byte promised[{A}], vBal[{A}], vVal[{A}], m2a[{B}], m1bBal[{A * B}], m1bVal[{A * B}];\n"
        f"bool m1a[{B}], m1b[{A * B}], m2b[{A * B}];"
    )

    def backs(replies: tuple[int, ...], value: int) -> str:
        no_votes = every(f"m1bBal[{k}] == 0" for k in replies)
        latest = [
            every([f"m1bVal[{k}] == {value}", *(f"m1bBal[{k}] >= m1bBal[{o}]" for o in replies if o != k)])
            for k in replies
        ]
        return every([*(f"m1b[{k}]" for k in replies), some([no_votes, *latest])])

    def chosen(b: int) -> str:
        return f"({' + '.join(f'm2b[{b * A + a}]' for a in range(A))} > {A // 2})"

    moves = []
    for b in range(B):
        quorums = list(combinations(range(b * A, (b + 1) * A), A // 2 + 1))
        moves.append(("true", f"m1a[{b}] = 1"))
        moves += [
            (f"m2a[{b}] == 0 && " + some(backs(q, v) for q in quorums), f"m2a[{b}] = {v}") for v in range(1, V + 1)
        ]
        for a in range(A):
            k, promise = b * A + a, f"promised[{a}] = {b + 1}"
            reply = f"m1b[{k}] = 1; m1bBal[{k}] = vBal[{a}]; m1bVal[{k}] = vVal[{a}]"
            vote = f"vBal[{a}] = {b + 1}; vVal[{a}] = m2a[{b}]; m2b[{k}] = 1"
            moves.append((f"m1a[{b}] && {b + 1} > promised[{a}]", f"{promise}; {reply}"))
            moves.append((f"m2a[{b}] != 0 && {b + 1} >= promised[{a}]", f"{promise}; {vote}"))
    split = some(every([f"m2a[{b}] != m2a[{c}]", chosen(b), chosen(c)]) for b, c in combinations(range(B), 2))
    return declarations, moves, split


def source(model: str, sizes: dict[str, int]) -> str:
    models = {"twophase": twophase, "philosophers": philosophers, "paxos": paxos}
    declarations, moves, broken = models[model](**sizes)
    options = [f"  :: d_step {{ ({guard}) -> {body} }}" for guard, body in [*moves, (broken, "assert(false)")]]
    return "\n".join([declarations, "active proctype model() {", "  do", *options, "  od", "}", ""])
