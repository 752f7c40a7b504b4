CODES = {"BR": 55, "DE": 49, "IN": 91, "JP": 81, "KE": 254}


def dialling_prefix(country: str) -> str:
    """The international prefix for a two-letter country code.

    Raises:
        KeyError: if we do not serve the country.
    """
    return f"+{CODES[country.upper()]}"
