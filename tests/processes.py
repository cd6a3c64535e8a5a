import subprocess
import sys
import time
from pathlib import Path


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def output_of(*arguments):
    """Runs Python in the project's folder. Unlike in `run_python`, it may write to stderr."""
    command, folder = [sys.executable, *map(str, arguments)], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def eventually(attempt):
    deadline = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result
