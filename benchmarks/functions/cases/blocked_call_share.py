def blocked_call_share(erlangs: float, lines: int) -> float:
    """Share of callers who find every line busy, by the Erlang B formula.

    pre: 0 < erlangs <= 750
    pre: 1 <= lines <= 800
    """
    term = total = 1.0
    for line in range(1, lines + 1):
        term *= erlangs / line
        total += term
    return term / total
