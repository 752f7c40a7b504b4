def cc_header(recipients: list[str], sender: str) -> str:
    """The Cc line of a reply to all: everyone once, except the sender."""
    others = {address.lower() for address in recipients} - {sender.lower()}
    return ", ".join(sorted(others))
