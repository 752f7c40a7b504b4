import sys


def print_scoreboard(scores: dict[str, int]) -> int:
    """Print the players, best first, and return how many there were."""
    if not scores:
        print("nobody has played yet", file=sys.stderr)
    for rank, player in enumerate(sorted(scores, key=scores.__getitem__, reverse=True), start=1):
        print(f"{rank:>3}. {player!a:<24}{scores[player]:>8}")
    return len(scores)
