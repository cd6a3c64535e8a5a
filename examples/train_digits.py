"""Trains a small network on scikit-learn's handwritten digits, with metrics and checkpoints.

    python examples/train_digits.py --checkpoint digits.pt --epochs 5
    torchrun --nproc-per-node 2 examples/train_digits.py --checkpoint digits.pt --epochs 10

It resumes from the checkpoint if there is one, on any number of ranks.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset, random_split

import streameval as se
from streameval.integrations.torch import EvalSampler, sync


def load_data():
    pixels, digits = map(torch.from_numpy, load_digits(return_X_y=True))
    rows = TensorDataset(pixels.float() / 16, digits)
    return random_split(rows, [1398, 399], torch.Generator().manual_seed(0))


def train_epoch(network, optimizer, loader, metrics):
    network.train()
    for pixels, digits in loader:
        logits = network(pixels)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, digits).backward()
        optimizer.step()
        metrics.update(digits, logits.argmax(dim=1))


def validate(model, rows):
    """Pass the bare model. Ranks can differ by a batch, and the distributed one could hang."""
    metrics = se.MulticlassMetrics(10, logits=True, top_k=[3])
    model.eval()
    with torch.no_grad():
        for pixels, digits in DataLoader(rows, batch_size=64, sampler=EvalSampler(rows)):
            metrics.update(digits, model(pixels))
    return sync(metrics).compute()


def main(checkpoint, epochs, rank, ranks):
    torch.manual_seed(0)
    training_rows, validation_rows = load_data()
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    trained, first_epoch = se.ConfusionMatrix(10), 0  # `trained` is never reset.
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first_epoch = saved["epochs"]
        if rank == 0:  # The checkpoint has every rank's rows, so only one rank may load them.
            trained.load_state_dict(saved["trained"])

    network = nn.parallel.DistributedDataParallel(model) if ranks > 1 else model
    sampler = DistributedSampler(training_rows, ranks, rank, drop_last=True)  # No row repeats.
    loader = DataLoader(training_rows, batch_size=32, sampler=sampler)
    for epoch in range(first_epoch, epochs):
        sampler.set_epoch(epoch)
        train_epoch(network, optimizer, loader, trained)
        all_trained, report = sync(trained), validate(model, validation_rows)
        if rank == 0:
            so_far = all_trained.compute()
            print(
                f"epoch {epoch + 1}: trained on {so_far.n} rows, {so_far.accuracy:.1%} right; "
                f"validation macro F1 {report.macro.f1:.4f}, AUC {report.macro.roc_auc:.4f}"
            )
            parts = {"model": model, "optimizer": optimizer, "trained": all_trained}
            states = {name: part.state_dict() for name, part in parts.items()}
            draft = checkpoint.with_name(f"{checkpoint.name}.tmp")
            torch.save({"epochs": epoch + 1, **states}, draft)
            draft.replace(checkpoint)

    report = validate(model, validation_rows)
    if rank == 0:
        print(f"\n{report}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--checkpoint", type=Path, default=Path("digits.pt"))
    parser.add_argument("--epochs", type=int, default=5, help="in all, those resumed included")
    parser.add_argument("--init-method", default="env://", help="how torchrun's ranks meet")
    options = parser.parse_args()
    rank, ranks = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
    if ranks > 1:
        dist.init_process_group("gloo", options.init_method, rank=rank, world_size=ranks)
    main(options.checkpoint, options.epochs, rank, ranks)
    if ranks > 1:
        dist.destroy_process_group()
