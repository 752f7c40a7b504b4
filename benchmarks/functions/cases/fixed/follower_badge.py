def follower_badge(followers: int) -> str:
    """A count in at most six characters, such as 812, 45.3K or 120.0M."""
    if followers < 1000:
        return str(followers)
    thousands = followers / 1000
    if round(thousands, 1) < 1000:
        return f"{thousands:.1f}K"
    return f"{thousands / 1000:.1f}M"
