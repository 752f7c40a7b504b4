import pytest
from surfaces.clients import GATED, SHOP, Client

from polygraph.web.policy import Policy
from polygraph.web.server import Server


@pytest.fixture
def serve(tmp_path, write):
    """A server costs a thread, so each test has its own, in its own project."""
    (tmp_path / "polygraph.toml").touch()
    (tmp_path / "limits.py").write_text("MOST = 2\n")
    write(SHOP, "shop.py"), write(GATED, "gated.py")
    servers = []

    def serve(**allowed):
        servers.append(server := Server(Policy(tmp_path, **allowed), 0).__enter__())
        return Client(server.url, server.token)

    yield serve
    for server in servers:
        server.__exit__()
