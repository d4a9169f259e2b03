"""Listening on a port, and running the application there until a signal ends it."""

import socket

import uvicorn
from starlette.types import ASGIApp

from divcap.errors import DivcapError

_SECONDS_TO_FINISH = 3


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise DivcapError(
            f"cannot listen on {host}, port {port}: {cause}; try another --port or --host"
        ) from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Requests that outlast a shutdown's grace are cancelled, which removes their temporary files."""
    config = uvicorn.Config(
        app, log_level="warning", ws="none", server_header=False, timeout_graceful_shutdown=_SECONDS_TO_FINISH
    )
    return uvicorn.Server(config)
