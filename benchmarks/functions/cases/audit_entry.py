import uuid
from datetime import UTC, datetime


def audit_entry(actor: str, action: str) -> dict[str, str]:
    """A new line for the audit log."""
    return {"id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat(), "actor": actor, "action": action}
