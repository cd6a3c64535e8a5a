import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def promtool(need):
    if not (shutil.which("promtool") and shutil.which("prometheus")):
        assert not os.getenv("STREAMEVAL_NO_SKIPS"), "prometheus and promtool are not on PATH"
        pytest.skip("needs prometheus and promtool on PATH")

    def run(*arguments, text=b""):
        done = subprocess.run(
            ["promtool", *arguments], input=text, capture_output=True, check=False
        )
        assert done.returncode == 0, (done.stdout + done.stderr).decode()

    return run
