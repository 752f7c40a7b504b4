from datetime import datetime, timedelta

TEAMS = ("storage", "network", "payments", "search")
ROTA = TEAMS * 13
HANDOVER = timedelta(hours=9)


def on_call_team(paged_at: datetime) -> str:
    """Who takes a page. The pager changes hands on Mondays at nine."""
    week = (paged_at - HANDOVER).isocalendar().week
    return ROTA[week - 1]
