"""Fetches an address that a stranger's metadata names, without becoming their way into the user's network."""

import http.client
import ipaddress
import os
import socket
import ssl
import threading
from contextlib import closing, suppress
from urllib.parse import urljoin, urlsplit

from polygraph.changes.diff.universes.indexes import uv_settings

_MOST_REDIRECTS = 4


def is_public(scheme: str, address: str) -> bool:
    return scheme == "https" and ipaddress.ip_address(address).is_global


def _get(url: str, most: int, seconds: float, is_trusted: bool) -> bytes:
    for _ in range(_MOST_REDIRECTS + 1):
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            return b""
        port = parts.port or (443 if parts.scheme == "https" else 80)
        addresses = [str(each[4][0]) for each in socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM)]
        if not is_trusted and not all(is_public(parts.scheme, address) for address in addresses):
            return b""
        with closing(http.client.HTTPConnection(parts.hostname, port)) as connection:
            # To an address that was checked, since a second look-up could give another.
            connection.sock = socket.create_connection((min(addresses, key=lambda each: ":" in each), port), seconds)
            if parts.scheme == "https":
                context = ssl.create_default_context()
                if os.path.isfile(bundle := uv_settings()[0].get("SSL_CERT_FILE", "")):
                    context.load_verify_locations(bundle)
                connection.sock = context.wrap_socket(connection.sock, server_hostname=parts.hostname)
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            headers = {"Host": parts.netloc.rpartition("@")[2], "User-Agent": "polygraph"}
            connection.request("GET", target, headers=headers)
            with connection.getresponse() as response:
                if response.status not in (301, 302, 303, 307, 308):
                    return response.read(most) if response.status == 200 else b""
                url = urljoin(url, response.getheader("Location", ""))
    return b""


def download(url: str, most: int, seconds: float, *, is_trusted: bool = False) -> bytes:
    """Its first `most` bytes, or nothing. An address from the user's own index `is_trusted`, and may be private."""
    found = [b""]

    def fetch() -> None:
        with suppress(OSError, ValueError, http.client.HTTPException):
            found[0] = _get(url, most, seconds, is_trusted)

    # A socket's limit covers neither a look-up nor a server that drips its answer.
    (thread := threading.Thread(target=fetch, daemon=True)).start()
    thread.join(seconds)
    return found[0]
