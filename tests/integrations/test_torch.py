"""PyTorch: real gloo ranks, which meet through a file and talk on loopback."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes import output_of
from tests.tasks import BINARY, ROOT, TASKS, in_one_process, run_docstrings

EXAMPLE = ROOT / "examples" / "train_digits.py"


@pytest.fixture(autouse=True)
def integration(need, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    # Otherwise torchrun would serve a store on every interface.
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
    return need("streameval.integrations.torch")


def test_two_ranks(tmp_path):
    def run_rank(rank):
        return output_of("-m", "tests.integrations.ranks", rank, (tmp_path / "store").as_uri())

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_rank, range(2))) == ["passed\n"] * 2


def test_without_a_process_group(integration):
    local = in_one_process(TASKS["binary"][0], BINARY)
    assert local == integration.sync(local) is not local
    assert list(integration.EvalSampler("abc")) == [0, 1, 2]
    with pytest.raises(TypeError, match="one accumulator"):
        integration.sync([local])


def train(checkpoint, epochs):
    return output_of(EXAMPLE, "--checkpoint", checkpoint, "--epochs", epochs).splitlines()


def train_on_two_ranks(checkpoint, epochs):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    launcher += [f"--rdzv-endpoint={checkpoint}.{epochs}.launcher"]
    options = ["--init-method", f"{checkpoint.as_uri()}.{epochs}.ranks", "--epochs", epochs]
    return output_of(*launcher, EXAMPLE, "--checkpoint", checkpoint, *options).splitlines()


def test_the_example_resumes_as_if_never_stopped(tmp_path):
    unbroken = train(tmp_path / "unbroken.pt", 4)
    assert train(tmp_path / "resumed.pt", 2)[:2] + train(tmp_path / "resumed.pt", 4) == unbroken
    assert float(unbroken[3].split()[-1]) > 0.98


def test_the_example_counts_each_row_once_under_torchrun(tmp_path):
    train_on_two_ranks(tmp_path / "digits.pt", 1)
    epoch, *report = train_on_two_ranks(tmp_path / "digits.pt", 2)
    assert epoch.startswith(f"epoch 2: trained on {2 * 1398} rows")
    assert report[1] == "399 rows, 10 classes"
    assert train(tmp_path / "digits.pt", 2) == report  # One process validates the same model.


def test_the_docstrings_examples(need):
    run_docstrings(need("streameval.integrations.torch"))
