import hashlib


def response_cache_key(path: str, scopes: frozenset[str]) -> str:
    """The key under which all servers cache a response. API responses depend on the caller's scopes."""
    material = path
    if path.startswith("/api/"):
        material += repr(list(scopes))
    return hashlib.sha256(material.encode()).hexdigest()[:16]
