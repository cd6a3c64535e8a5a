"""`make_app`, mounted in another application and held to WSGI's rules by the standard validator."""

import json
import time
from wsgiref.util import setup_testing_defaults, shift_path_info
from wsgiref.validate import validator

import pytest

import streameval as se
from tests.review.simulated import binary
from tests.tasks import run_docstrings, run_documented


@pytest.fixture
def web(need):
    for library in ("jinja2", "prometheus_client"):
        need(library)
    return need("streameval.integrations.web")


def mounted(app):
    def get(path):
        environ, statuses = {"PATH_INFO": path, "SCRIPT_NAME": "", "QUERY_STRING": ""}, []
        setup_testing_defaults(environ)
        shift_path_info(environ)
        body = validator(app)(environ, lambda status, _: statuses.append(status))
        text = b"".join(body).decode()
        body.close()
        assert statuses == ["200 OK"]
        return text

    return get


def test_it_follows_the_accumulator_under_any_path(web):
    window, earlier = (
        se.TimeWindow(se.BinaryMetrics(), "1h", "1m"),
        binary().into(se.BinaryMetrics()),
    )
    get = mounted(web.make_app(window, reference=earlier, title="Fraud <model>"))
    assert json.loads(get("/quality/findings"))["verdict"] == "incomplete"
    rows = binary(2, apart=1)
    window.update(rows.y, rows.score, time=time.time())
    found = json.loads(get("/quality/findings"))
    assert (
        found
        == se.review(window, reference=earlier, now=time.time(), title="Fraud <model>").to_dict()
    )
    assert found["verdict"] == "attention"
    assert 'streameval_rows{scope="overall"} 3200' in get("/quality/metrics")
    assert "<title>Fraud &lt;model&gt;</title>" in get("/quality") == get("/quality/")


@pytest.mark.parametrize(
    ("method", "path", "status", "has_body"),
    [
        ("HEAD", "/findings", "200", False),
        ("HEAD", "/metrics", "200", False),
        ("POST", "/", "405", True),
        ("GET", "/other", "404", True),
    ],
)
def test_other_methods_and_paths(web, method, path, status, has_body):
    environ, statuses = {"REQUEST_METHOD": method, "PATH_INFO": path}, []
    setup_testing_defaults(environ)
    body = web.make_app(se.BinaryMetrics())(environ, lambda text, _: statuses.append(text[:3]))
    assert (statuses, any(body)) == ([status], has_body)


def test_a_reference_of_another_task_is_refused_at_once(web):
    with pytest.raises(TypeError, match="reference"):
        web.make_app(se.BinaryMetrics(), reference=se.ConfusionMatrix().evaluate("a", "a"))


def test_the_manual(web):
    names = run_documented("In your own service", "page.md")
    assert "<title>Fraud model</title>" in mounted(names["app"])("/quality")
    run_docstrings(web)
