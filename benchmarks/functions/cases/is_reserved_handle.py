STAFF_ACCOUNTS = ("Admin", "Billing", "Postmaster", "Support")
RESERVED = (account.casefold() for account in STAFF_ACCOUNTS)


def is_reserved_handle(handle: str) -> bool:
    """Whether a new user must choose another name."""
    return handle.lstrip("@").casefold() in RESERVED
