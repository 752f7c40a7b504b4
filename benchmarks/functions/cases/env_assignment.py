def env_assignment(line: str) -> tuple[str, str]:
    """The name and value on one line of a .env file."""
    if "=" not in line:
        raise ValueError("expected NAME=value")
    name, value = line.split("=")
    return name.strip(), value.strip()
