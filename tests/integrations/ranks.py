"""What each of two gloo ranks runs: `python -m tests.integrations.ranks RANK STORE`."""

import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import streameval as se
from streameval.integrations.torch import EvalSampler, sync
from tests.streams import close, updated
from tests.tasks import BINARY, TASKS, in_one_process, run_documented

BUILT_BEFORE_THE_GROUP = EvalSampler(range(5))


def from_both_ranks(value):
    values = [None, None]
    dist.all_gather_object(values, value)
    return values


def uneven_and_empty_ranks(rank):
    for template, columns in TASKS.values():
        for cut in (0, 1, 2000):
            own_rows = slice(cut, None) if rank else slice(cut)
            local = in_one_process(template, columns, own_rows)
            expected = in_one_process(template, columns)
            assert sync(local) == sync(local) == expected
            assert sync(local).compute().to_dict() == close(expected.compute().to_dict())
            assert local == in_one_process(template, columns, own_rows)
        assert sync(template) == template


def weights_round_alike_on_every_rank(rank):
    template, columns = se.BinaryMetrics(), {**BINARY, "sample_weight": "weight"}
    total = sync(in_one_process(template, columns, slice(rank, None, 2)))
    first, second = from_both_ranks(total.compute().to_dict())
    assert first == second == close(in_one_process(template, columns).compute().to_dict())


def every_rank_raises(rank):
    with pytest.raises(
        ValueError, match=r"cannot sync.*threshold is 0.0 here, but 1.0 in others.1."
    ):
        sync(se.BinaryMetrics(threshold=rank))
    with pytest.raises(ValueError, match=r"cannot sync.*is a ConfusionMatrix"):
        sync(se.ConfusionMatrix() if rank else se.BinaryMetrics())
    with pytest.raises(ValueError, match=r"cannot sync.*third label"):
        sync(updated(se.BinaryMetrics(), -rank, 0.5))
    with pytest.raises(TypeError if rank else ValueError, match="accumulator is None"):
        sync(None if rank else se.BinaryMetrics())
    with pytest.raises(TypeError, match="a Rolling cannot merge"):
        sync(se.Rolling(se.BinaryMetrics(), 5))
    assert sync(updated(se.BinaryMetrics(), rank, 0.5)).compute().n == 2


def a_smaller_group(rank):
    group, local = dist.new_group([1]), updated(se.BinaryMetrics(), rank, 0.5)
    if rank:
        assert sync(local, group) == local
        assert list(EvalSampler("abc", group)) == [0, 1, 2]
    else:
        with pytest.raises(ValueError, match="does not contain rank 0"):
            sync(local, group)


def no_row_is_repeated(rank):
    assert from_both_ranks(list(BUILT_BEFORE_THE_GROUP)) == [[0, 2, 4], [1, 3]]
    assert from_both_ranks(len(EvalSampler([0]))) == [1, 0]
    rows, metrics = [(1, 0.1), (1, 0.9), (0, 0.2)], se.BinaryMetrics()
    for y, score in DataLoader(rows, sampler=EvalSampler(rows)):
        metrics.update(y, score)
    assert sync(metrics).compute().accuracy == 2 / 3


def the_manual(rank):
    rows = [(torch.eye(10)[digit], digit) for digit in range(7)]
    report = run_documented("PyTorch", "training.md", model=torch.nn.Identity(), dataset=rows)[
        "report"
    ]
    assert (report.n, report.macro.roc_auc) == (7, 1)


if __name__ == "__main__":
    own_rank = int(sys.argv[1])
    dist.init_process_group("gloo", sys.argv[2], timedelta(seconds=60), world_size=2, rank=own_rank)
    for check in (
        uneven_and_empty_ranks,
        weights_round_alike_on_every_rank,
        every_rank_raises,
        a_smaller_group,
        no_row_is_repeated,
        the_manual,
    ):
        check(own_rank)
    dist.destroy_process_group()
    print("passed")
