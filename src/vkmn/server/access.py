"""Bearer token authentication and the Host header allowlist."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from vkmn.utils.errors import VkmnError

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)
_VALID_TOKEN = re.compile(r"[\w.~+/=-]+", re.ASCII)  # safe in a header and a URL fragment


class Role(Enum):
    UNAUTHENTICATED = auto()
    READER = auto()
    EDITOR = auto()


@dataclass(frozen=True)
class AccessPolicy:
    """If `token` is empty, every client is an editor. `allowed_hosts` are lowercase host names."""

    token: str = field(default="", repr=False)
    ask_token: str = field(default="", repr=False)
    allowed_hosts: frozenset[str] = frozenset({"localhost"})
    address: str = "127.0.0.1"  # the IP address that the server is bound to

    def authenticate(self, authorization: str) -> Role:
        """Return the role that the Authorization header value grants."""
        if not self.token:
            return Role.EDITOR
        scheme, _, credentials = authorization.partition(" ")
        for token, role in ((self.token, Role.EDITOR), (self.ask_token, Role.READER)):
            is_match = secrets.compare_digest(credentials.strip().encode(), token.encode())
            if token and is_match and scheme.lower() == "bearer":
                return role
        return Role.UNAUTHENTICATED

    def is_allowed_host(self, header: str) -> bool:
        """Return whether the Host `header` is an IP address or one of `allowed_hosts`.

        This blocks DNS rebinding, which needs a host name and cannot use an IP address.
        """
        host_name = _parse_host_name(header)
        try:
            ipaddress.ip_address(host_name)
        except ValueError:
            return host_name in self.allowed_hosts
        return True


def create_access_policy(
    address: str,
    token: str = "",
    ask_token: str = "",
    allowed_hosts: Iterable[str] = (),
    host: str = "",
) -> AccessPolicy:
    """Return the policy for a server bound to the IP `address`, generating the required tokens.

    `host` is the unresolved --host value. Any `allowed_hosts` imply remote clients (through a proxy
    if `address` is loopback), so they also require a token.
    """
    if not all(_VALID_TOKEN.fullmatch(value) for value in (token, ask_token) if value):
        raise VkmnError("A token has an invalid character. Use letters, digits and - _ . ~ + / =.")
    if token and token == ask_token:
        raise VkmnError("--token and --ask-token are the same, so both could edit. Change one.")
    host_names = {_parse_host_name(name) for name in allowed_hosts}
    if "" in host_names:
        raise VkmnError("--allow-host takes a host name only, such as vkmn.example.org.")
    if not ipaddress.ip_address(address).is_loopback:
        local_host_name = socket.gethostname().lower()
        host_names |= {local_host_name, f"{local_host_name.partition('.')[0]}.local"}
        ask_token = ask_token or secrets.token_urlsafe(24)  # for the links of GET /join
    if host_names or ask_token:
        token = token or secrets.token_urlsafe(24)
    host_names |= {"localhost", host.lower() or "localhost"}
    return AccessPolicy(token, ask_token, frozenset(host_names), address)


def _parse_host_name(header: str) -> str:
    """Return the lowercase host name without its port, or "" if `header` is malformed."""
    match = _HOST_HEADER.fullmatch(header.lower())
    return (match[1] or match[2]) if match else ""
