"""The HTTP server of `monitor` and `serve`."""

import ipaddress
import logging
import socket
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import waitress

from streameval._files.problems import InputError, tell
from streameval._inputs.column import path_text
from streameval.integrations.web import refuse

# A connection that says nothing for this long is closed, so that idle ones cannot fill the port.
_IDLE_SECONDS = 10


def _is_loopback(name: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(name).is_loopback
    return name == "localhost"


def _only_for(app: WSGIApplication, allowed: Sequence[str]) -> WSGIApplication:
    """Another site can point its name at loopback, and so read the page in a visitor's browser."""
    names = {_name_in(host) for host in allowed}

    def answer(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if _is_loopback(name := _name_in(environ.get("HTTP_HOST", "localhost"))) or name in names:
            return app(environ, start)
        body = refuse(
            start, "403 Forbidden", "That host is not this one. For a proxy's, pass --allow-host."
        )
        return [] if environ["REQUEST_METHOD"] == "HEAD" else body

    return answer


def _name_in(host: str) -> str:
    with suppress(ValueError):
        return (urlsplit(f"//{host}").hostname or host).removesuffix(".")
    return host


@contextmanager
def serving(host: str, port: int, allowed: Sequence[str], app: WSGIApplication) -> Iterator[None]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {path_text(host)}, port {port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    if allowed or _is_loopback(listener.getsockname()[0]):
        app = _only_for(app, [host, *allowed])
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Waiting viewers are no fault.
    limits = {
        "channel_timeout": _IDLE_SECONDS,
        "cleanup_interval": 1,
        "max_request_body_size": 1 << 16,
    }
    server: Any = waitress.create_server(
        app, sockets=[listener], connection_limit=500, asyncore_use_poll=True, **limits
    )
    threading.Thread(target=server.run, daemon=True).start()
    url = f"http://{f'[{host}]' if ':' in host else host}:{server.effective_port}/"
    tell(f"Serving {url}metrics\nThe live page is at {url}")
    try:
        yield
    finally:
        server.trigger.pull_trigger(server.close)  # Its own thread closes it, between two events.
