"""The live page, the metrics and the findings, as a WSGI application. It needs the `web` extra."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app

from streameval._inputs.times import clock
from streameval._page.live import Throttled
from streameval._page.outcome import Outcome
from streameval._review.gates import Gate
from streameval._review.judgement import Context
from streameval._review.notes import Source, status_notes
from streameval._review.status import Status, read_reference
from streameval.integrations.prometheus import Collector

__all__ = ["make_app"]

# However many people watch the page, it is drawn at most once in this many seconds.
_FRESH_SECONDS = 1


def make_app(
    accumulator: Any, *, reference: Any = None, title: str | None = None
) -> WSGIApplication:
    """An application with the live page at `/`, Prometheus' `/metrics`, and `/findings` as JSON.

    It asks for no password, so mount it where only the right people can reach it.

    Args:
        accumulator: Any accumulator, wrapper or join, which your own threads go on feeding.
            Windows and joins are read at the clock's time.
        reference: An earlier period's accumulator or report, to compare with.
        title: The page's title.

    Returns:
        A WSGI application, which can be mounted under any path.

    Raises:
        TypeError: `accumulator` is not one, or the reference is of another task.
        ValueError: The reference has no rows.

    Cost:
        That of `review` for a request. Slow answers are reused, so that making them takes at most
        a fifth of the time.

    Examples:
        >>> import streameval as se
        >>> callable(make_app(se.BinaryMetrics(), title="Fraud model"))
        True
    """
    collector = Collector(accumulator, reference=reference)
    earlier = read_reference(reference, accumulator)

    def outcome() -> Outcome:
        status = Status(accumulator, clock(), earlier)
        return Outcome(status, Context(title, is_live=True), Source(""), status_notes(status))

    return application(outcome, collector)


def application(
    outcome: Callable[[], Outcome], collector: Any, gates: Sequence[Gate] = ()
) -> WSGIApplication:
    """The application behind `make_app`. The command calls it with its own outcome and gates."""

    def page() -> bytes:
        latest = outcome()
        return latest.page(latest.gated(gates)[1], is_live=True)

    def findings() -> bytes:
        return json.dumps(outcome().review.to_dict()).encode()

    registry = CollectorRegistry()
    registry.register(collector)
    metrics = make_wsgi_app(registry)
    routes = {
        "/": ("text/html; charset=utf-8", Throttled(page, _FRESH_SECONDS)),
        "/findings": ("application/json", Throttled(findings)),
    }

    def answer(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        path, method = environ.get("PATH_INFO") or "/", environ["REQUEST_METHOD"]
        if method not in ("GET", "HEAD"):
            allowed = [("Allow", "GET, HEAD")]
            return refuse(start, "405 Method Not Allowed", "Only GET and HEAD work here.", allowed)
        if path == "/metrics":
            body = metrics(environ | {"REQUEST_METHOD": "GET"}, start)
        elif path in routes:
            kind, make = routes[path]
            body = _respond(start, "200 OK", kind, make())
        else:
            body = refuse(start, "404 Not Found", "The paths are /, /metrics and /findings.")
        return body if method == "GET" else []

    return answer


def refuse(
    start: StartResponse, status: str, reason: str, more: Sequence[tuple[str, str]] = ()
) -> list[bytes]:
    """Answers with an error status, the reason as plain text, and any `more` headers."""
    return _respond(start, status, "text/plain; charset=utf-8", f"{reason}\n".encode(), more)


def _respond(
    start: StartResponse, status: str, kind: str, body: bytes, more: Sequence[tuple[str, str]] = ()
) -> list[bytes]:
    headers = {"Content-Type": kind, "Content-Length": str(len(body)), "Cache-Control": "no-store"}
    start(status, [*headers.items(), ("X-Content-Type-Options", "nosniff"), *more])
    return [body]
