def final_redirect(path: str, redirects: dict[str, str]) -> str:
    """Where a visitor ends up once every redirect has been followed."""
    while path in redirects:
        path = redirects[path]
    return path
