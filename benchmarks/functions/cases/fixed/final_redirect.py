def final_redirect(path: str, redirects: dict[str, str]) -> str:
    """Where a visitor ends up once every redirect has been followed."""
    seen = set()
    while path in redirects:
        if path in seen:
            raise ValueError(f"redirect loop at {path!r}")
        seen.add(path)
        path = redirects[path]
    return path
