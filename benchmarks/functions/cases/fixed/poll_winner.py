from collections import Counter


def poll_winner(votes: list[str]) -> str:
    """The choice with the most votes."""
    return Counter(votes).most_common(1)[0][0]
