"""What a request's headers must pass before its body is read."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from recbole_ext.runtime.server import limits
from recbole_ext.runtime.server.replies import Refused

OPEN_PATHS = ("/health", "/docs", "/openapi.json")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_headers(method: str, path: str, headers: Mapping[bytes, bytes], token: bytes) -> None:
    if not token:
        # A web page could otherwise reach this port through a name of its own that points here.
        if not _names_loopback(host := headers.get(b"host", b"localhost")):
            raise Refused(403, "With no token, the server answers only as localhost. Give it a token.")
        if method != "GET" and _is_from_another_site(headers, host):
            raise Refused(403, "With no token, the server takes no request from another site's page.")
    elif path not in OPEN_PATHS:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not compare_digest(given.strip(), token):
            raise Refused(401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
    check_size(int(headers.get(b"content-length", 0)))


def check_size(size: int) -> None:
    if size > limits.MOST_BYTES:
        raise Refused(413, f"The body has more than {limits.MOST_BYTES:,} bytes. Split the request.")


@lru_cache(8)
def _names_loopback(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1")))


def _is_from_another_site(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    """A browser sets these headers, and a page cannot change them. Another port counts as another site."""
    own = b"http://" + host
    site = headers.get(b"sec-fetch-site", b"none")
    return headers.get(b"origin", own).lower() != own.lower() or site not in (b"same-origin", b"none")
