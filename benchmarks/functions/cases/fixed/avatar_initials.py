def avatar_initials(full_name: str) -> str:
    """Up to two letters to show in place of a missing photo."""
    letters = [word[0] for word in full_name.split()]
    return "".join(letters).upper()[:2]
