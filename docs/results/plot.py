#!/usr/bin/env python3
"""Draws the learning curves of docs/results.md from the logs beside this script."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False})


def draw(name: str, quantity: str, curves: dict[str, tuple[list[float], list[float]]], top: float) -> None:
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for label, (train, valid) in curves.items():
        epochs = range(1, len(train) + 1)
        (line,) = axes.plot(epochs, valid, label=label)
        axes.plot(epochs, train, color=line.get_color(), linestyle=":")
    axes.set(xlabel="Epoch", ylabel=quantity, title="Validation, and training dotted")
    axes.set_ylim(top=top)
    axes.legend(frameon=False)
    figure.savefig(HERE / name, metadata={"Date": None})


language = {}
for path in sorted(HERE.glob("*.jsonl")):
    lines = [line for line in map(json.loads, path.read_text().splitlines()) if "epoch" in line]
    language[path.stem] = [line["train"] for line in lines], [line["valid"] for line in lines]
draw("penn-treebank.svg", "Perplexity", language, 200)

runs = {
    path.stem.removeprefix("sentiment-"): json.loads(path.read_text()) for path in sorted(HERE.glob("sentiment-*.json"))
}
draw(
    "sentiment.svg",
    "Root mean squared error",
    {k: (run["train_by_epoch"], run["valid_by_epoch"]) for k, run in runs.items()},
    0.19,
)
