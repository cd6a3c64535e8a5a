"""A call that is cut short has happened wholly or not at all, and nothing hangs."""

import os
import sys
from functools import partial
from random import Random

import pytest

import streameval as se
from tests.cases import CASES
from tests.processes import run_python
from tests.streams import feed

WATCHED = (os.path.dirname(se.__file__), "sortedcontainers")


class Interrupt(BaseException):
    """As `KeyboardInterrupt` and `MemoryError`, it can come at any step."""


def traced(call, at_line):
    """Runs the call, and `at_line` before each line of the library's."""

    def trace(frame, event, _):
        if event == "line":
            at_line((frame.f_code, frame.f_lineno))
        return trace if any(place in frame.f_code.co_filename for place in WATCHED) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(earlier)


def assert_atomic(build, call):
    """Stops the call at the last time that it reaches each line, as a signal handler would.

    The handler must find a whole state. It then raises, and the state must still be whole, and
    must take the call again if it was not applied.
    """
    before, after, lines = build().copy(), build(), []
    traced(lambda: call(after), lines.append)
    after = after.copy()
    outcomes = set()
    for stop in {line: at for at, line in enumerate(lines)}.values():
        accumulator, countdown, found = build(), iter(range(stop, -1, -1)), []

        def handler(_, accumulator=accumulator, countdown=countdown, found=found):
            if not next(countdown):
                found.append(accumulator.copy())
                raise Interrupt

        try:
            traced(partial(call, accumulator), handler)
        except Interrupt:
            assert found[0] == accumulator
        outcomes.add(is_applied := accumulator != before)
        if not is_applied:
            call(accumulator)
        assert accumulator == after
    assert False in outcomes


CALLS = {
    "event": lambda accumulator, rows: feed(accumulator, rows[:1], Events()),
    "batch": lambda accumulator, rows: feed(accumulator, rows * 2),
    "merge": lambda accumulator, rows: accumulator.merge(accumulator),
    "reset": lambda accumulator, rows: accumulator.reset(),
}


class Events(Random):
    def choice(self, _):
        return "events"


@pytest.mark.parametrize(
    ("name", "call"),
    [
        *(("binary capped", call) for call in CALLS),
        ("matrix found text", "event"),
        ("matrix found text", "merge"),
        ("multiclass", "event"),
        ("Periods Sliced binary capped", "batch"),
        ("TimeWindow binary", "batch"),
        ("TimeWindow binary", "merge"),
    ],
)
def test_an_interrupt_at_each_step(tiny_limits, name, call):
    case = CASES[name]
    start = feed(feed(case.build(), case.sample[:2]), case.sample[2:], Events())
    assert_atomic(start.copy, lambda accumulator: CALLS[call](accumulator, case.sample))


@pytest.mark.parametrize("template", [se.BinaryMetrics(), se.ConfusionMatrix()], ids=repr)
def test_an_interrupt_at_each_step_of_a_rolling_read(tiny_limits, template):
    def headline(rolling):
        report = rolling.compute()
        return report.accuracy, getattr(report, "roc_auc", None)

    def build():
        rolling = se.Rolling(template, 3)
        for row in [(1, 0), (0, 1), (1, 1), (0, 0), (1, 1)]:
            headline(rolling)
            rolling.update(*row)
        return rolling

    lines, expected = [], headline(se.from_bytes(build().to_bytes()))
    traced(partial(headline, build()), lines.append)
    for stop in range(len(lines)):
        rolling, countdown = build(), iter(range(stop, -1, -1))

        def handler(_, countdown=countdown):
            if not next(countdown):
                raise Interrupt

        with pytest.raises(Interrupt):
            traced(partial(headline, rolling), handler)
        assert headline(rolling) == expected


JOIN_CALLS = {
    "label": lambda join: join.label([1, 2, 2, 8, 9, 10], [1, 0, 0, 1, 0, 1], time=9),
    "predict": lambda join: join.predict([7, 4, 5, 6, 11], [0.7] * 5, time=[5, 6, 12, 13, 1]),
    "one label": lambda join: join.label(2, 1),
    "advance": lambda join: join.advance(30),
    "reset": lambda join: join.reset(),
}


@pytest.mark.parametrize("call", JOIN_CALLS.values(), ids=JOIN_CALLS)
def test_an_interrupt_at_each_step_of_a_join(call):
    start = se.LabelJoin(se.BinaryMetrics(), max_wait=10, max_pending=3)
    start.predict([0, 1, 2], [0.1, 0.2, 0.3], time=[0, 1, 2])
    start.label([0, 7], [0, 1])

    def checked(join):
        assert join.stats.matched == join.compute().n
        call(join)

    assert_atomic(start.copy, checked)


@pytest.mark.skipif(os.name == "nt", reason="Windows has neither timers' signals nor fork")
def test_a_signal_handler_can_save_and_a_forked_child_can_go_on():
    program = """
import os, signal, threading, warnings, numpy as np, streameval as se
warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork beside threads.
y, score = np.arange(200) % 2, np.linspace(0, 1, 200)
join, saved = se.LabelJoin(se.Sliced(se.BinaryMetrics(max_bins=16)), "1h"), []

def work(start):
    ids = start + np.arange(200)
    join.predict(ids, score, key=ids % 3)
    join.label(ids, y)
    return join.compute().overall.average_precision

def checkpoint(*_):
    saved.append(se.from_bytes(join.to_bytes()))
    signal.setitimer(signal.ITIMER_REAL, 0.001 * (len(saved) < 30))

signal.signal(signal.SIGALRM, checkpoint)
checkpoint()
start = 0
while len(saved) < 30:
    work(start := start + 200)
assert all(state.compute().n == state.stats.matched for state in saved)
assert all(state.stats.matched % 200 == state.stats.pending % 200 == 0 for state in saved)

def keep_working(start):
    while is_running:
        work(start := start + 200)

is_running = True
thread = threading.Thread(target=keep_working, args=[start])
thread.start()
statuses = []
for _ in range(8):
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        work(-200)
        os._exit(join.compute().n != join.stats.matched)
    statuses.append(os.waitpid(child, 0)[1])
is_running = False
thread.join()
print(set(statuses))
"""
    assert run_python("-c", program) == "{0}\n"
