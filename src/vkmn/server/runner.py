"""Socket binding and uvicorn configuration."""

import gc
import ipaddress
import socket
import sys

import uvicorn
from fastapi import FastAPI

from vkmn.utils.errors import VkmnError

_SHUTDOWN_TIMEOUT_SECONDS = 10


def open_listening_socket(host: str, port: int) -> socket.socket:
    """Bind to `host` and `port`, preferring IPv4.

    Call it before loading the model, so that a port conflict is reported immediately.
    """
    try:
        address_infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(address_infos, key=lambda info: info[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise VkmnError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    # asyncio sets TCP_NODELAY only on sockets it creates. Without it, responses are delayed 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def format_server_url(address: str, port: int) -> str:
    """Return the URL of a socket bound to the IP `address` and `port`."""
    ip = ipaddress.ip_address(address)
    host_name = socket.gethostname() if ip.is_unspecified else f"[{ip}]" if ip.version == 6 else ip
    return f"http://{host_name}:{port}/"


def create_server(app: FastAPI) -> uvicorn.Server:
    """Create the uvicorn server. Access logging is off, since query strings contain user data."""
    config = uvicorn.Config(
        app,
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def warm_up(app: FastAPI) -> None:
    """Tune the process to keep request latency low during inference."""
    app.openapi()  # the first request would otherwise build the routes and their schemas
    # A full garbage collection blocks all threads while it traverses the model and the index.
    gc.collect()
    gc.freeze()
    # A request reacquires the GIL several times, waiting up to 5 ms each time by default.
    sys.setswitchinterval(0.001)
