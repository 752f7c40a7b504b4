def poll_winner(votes: list[str]) -> str:
    """The choice with the most votes."""
    return max(set(votes), key=votes.count)
