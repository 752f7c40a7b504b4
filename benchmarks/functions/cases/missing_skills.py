def missing_skills(required: list[str], team: dict[str, list[str]]) -> set[str]:
    """What a project needs that nobody on the team can do."""
    missing = set(required)
    for skills in team.values():
        missing.difference_update(skills)
    return missing
