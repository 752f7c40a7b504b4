def kinetic_energy(mass_kg: float, metres_per_second: float) -> float:
    """The energy of a moving body, in joules."""
    if mass_kg < 0:
        raise ValueError("mass cannot be negative")
    return 0.5 * mass_kg * metres_per_second**2
