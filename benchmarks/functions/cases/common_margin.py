def common_margin(text, tab_width=4):
    """Columns of indentation that all the non-blank lines of a snippet share."""
    lines = [line for line in text.expandtabs(min(max(tab_width, 1), 16)).splitlines() if line.strip()]
    return min(len(line) - len(line.lstrip()) for line in lines)
