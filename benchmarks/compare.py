#!/usr/bin/env python3
"""Times vrnn and its peers side by side, alternating between them, and prints Markdown tables."""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
# The peers' best conditions: OpenBLAS free to choose its kernels, and a malloc that keeps its memory.
PEER_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")} | {
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
}
TRAINING_ROWS = [
    "",
    "--cell gru",
    "--hidden 1500 --drop 0.65 --steps 4",
    "--hidden 200 --window 20 --steps 40",
    "--hidden 128 --vocab 65 --batch 50 --window 50 --steps 40",
    "--drop 0",
]
SCALING_ROWS = [
    ("train", "fused", "--steps 6"),
    ("train", "fused", "--hidden 200 --window 20 --steps 30"),
    ("train", "fused", "--hidden 128 --vocab 65 --batch 50 --window 50 --steps 30"),
    ("eval", "eval", "--batch 1 --window 200"),
]


def run(command: list[str], environment: dict[str, str] | None = None) -> dict[str, Any]:
    result = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True)
    return dict(json.loads(result.stdout))


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args

    def ours(self, arguments: str) -> dict[str, Any]:
        return run([self.args.bench, *arguments.split()])

    def peer(self, python: str, arguments: str) -> Any:
        script, *rest = arguments.split()
        return run([python, str(PEERS / script), *rest], PEER_ENVIRONMENT)["ms_per_step"]

    def race(self, ours: str, *peers: str, builds: list[str] | None = None) -> list[float]:
        """Each side's best median. A peer's build drops out once it is a third slower than another."""
        times: list[dict[str, float]] = [dict.fromkeys(builds or self.args.python, float("inf")) for _ in peers]
        own = []
        for _ in range(self.args.rounds):
            for peer, best in zip(peers, times, strict=True):
                for python in [python for python, ms in best.items() if ms <= min(best.values()) * 4 / 3]:
                    best[python] = min(best[python], self.peer(python, peer))
            own.append(self.ours(ours)["ms_per_step"])
        return [min(own), *(min(best.values()) for best in times)]

    def share_of_peak(self, arguments: str, ms: float) -> str:
        gflop = self.ours(arguments.split(" --steps")[0] + " --steps 1")["gflop"]
        return f"{gflop / ms * 1e3 / self.ours('peak')['gflops']:.0%}"

    def train(self) -> None:
        header("Flags", "vrnn, ms", "Of peak", "`fused`, ms", "Ratio", "`variational`, ms", "Ratio")
        for flags in TRAINING_ROWS:
            ms, fused, variational = self.race(
                f"lm train {flags}", f"torch_lm.py fused {flags}", f"torch_lm.py variational {flags}"
            )
            row(
                label(flags),
                ms,
                self.share_of_peak(f"lm train {flags}", ms),
                fused,
                fused / ms,
                variational,
                variational / ms,
            )

    def bf16(self) -> None:
        header("Flags", "bf16, ms", "float32, ms", "Ratio", "`fused` in bf16, ms", "In float32, ms", "Least ratio")
        for flags in TRAINING_ROWS:
            ms, *peers = self.race(
                f"lm train {flags} --precision bf16",
                f"torch_lm.py fused {flags} --precision bf16",
                f"torch_lm.py fused {flags}",
            )
            float_ms = min(self.ours(f"lm train {flags}")["ms_per_step"] for _ in range(self.args.rounds))
            row(label(flags), ms, float_ms, float_ms / ms, *peers, min(peers) / ms)

    def shapes(self) -> None:
        header("Flags", "vrnn, ms", "`fused`, ms", "Ratio")
        draw = random.Random(self.args.seed)
        for _ in range(self.args.shapes):
            while True:
                batch, hidden, window = (
                    round(low * (high / low) ** draw.random()) for low, high in ((1, 256), (16, 2048), (5, 1000))
                )
                vocab = draw.choice([65, 1000, 10000])
                work = (batch + 8) * window * hidden * (16 * hidden + vocab)
                if work < 2e10:
                    break
            flags = (
                f"--cell {draw.choice(['lstm', 'lstm', 'gru'])} --hidden {hidden} --vocab {vocab} --batch {batch} "
                f"--window {window} --drop {draw.choice([0, 0.1, 0.3, 0.5, 0.8])} --threads {draw.choice([1, 2])} "
                f"--steps {5 if work > 1e9 else 40}"
            )
            ms, fused = self.race(f"lm train {flags}", f"torch_lm.py fused {flags}")
            row(label(flags), ms, fused, fused / ms)

    def threads(self) -> None:
        counts = [2**power for power in range(len(os.sched_getaffinity(0)).bit_length())]
        header("Threads", *map(str, counts))
        for mode, peer_mode, flags in SCALING_ROWS:
            times = [
                self.race(f"lm {mode} {flags} --threads {count}", f"torch_lm.py {peer_mode} {flags} --threads {count}")
                for count in counts
            ]
            row(label(f"{mode} {flags}"), *(f"{ms:.1f} ({peer / ms:.2f})" for ms, peer in times))
        print("\nMilliseconds, and times PyTorch's speed on as many threads.")

    def score(self) -> None:
        header("Flags", "vrnn, ms", "Of peak", "PyTorch, ms", "Ratio")
        for flags in ("eval --batch 1 --window 200", "eval", "mc", "mc --batch 100"):
            ms, peer = self.race(f"lm {flags}", f"torch_lm.py {flags}")
            row(label(flags), ms, self.share_of_peak(f"lm {flags}", ms), peer, peer / ms)

    def models(self) -> None:
        header("Model", "Width", "vrnn, ms", "PyTorch, ms", "Ratio")
        for flags in ("--hidden 64 --steps 40", "--hidden 650 --steps 5"):
            ours, peers = [], []
            for _ in range(self.args.rounds):
                peers += [self.peer(python, f"torch_models.py {flags}") for python in self.args.python]
                ours.append(self.ours(f"models {flags}")["ms_per_step"])
            for name in ours[0]:
                ms, peer = (min(times[name] for times in side) for side in (ours, peers))
                row(name, flags.split()[1], ms, peer, peer / ms)

    def time_layer_peers(self, flags: str) -> float:
        """The faster of ONNX Runtime and, if its path was given, oneDNN."""
        times = [self.peer(self.args.python[0], f"onnxruntime_rnn.py {flags}")]
        if self.args.onednn:
            times.append(run([self.args.onednn, *flags.split()], PEER_ENVIRONMENT)["ms_per_step"])
        return float(min(times))

    def layer(self) -> None:
        header("Flags", "float32, ms", "Peer", "int8, ms", "Peer's int8")
        ratios: dict[str, list[float]] = {}
        for cell, hidden, batch, window, threads in itertools.product(
            ("lstm", "gru"), (32, 128, 256, 1024), (1, 8, 64), (1, 8, 100), (1, 2)
        ):
            # About 0.2 s, so that the median falls after start-up.
            steps = min(20_000, max(3, 2_000_000_000 // (window * (batch + 2) * hidden * (256 + hidden))))
            flags = (
                f"--cell {cell} --hidden {hidden} --batch {batch} --window {window} --threads {threads} --steps {steps}"
            )
            has_int8, has_int8_peer = hidden >= 128, hidden >= 128 and cell == "lstm"
            ms = peer = int8_ms = int8_peer = float("inf")
            for _ in range(self.args.rounds):
                ms = min(ms, self.ours(f"layer {flags}")["ms_per_step"])
                peer = min(peer, self.time_layer_peers(flags))
                if has_int8:
                    int8_ms = min(int8_ms, self.ours(f"layer {flags} --precision int8")["ms_per_step"])
                if has_int8_peer:
                    int8_peer = min(int8_peer, self.time_layer_peers(f"{flags} --precision int8"))
            row(label(flags), *(f"{time:.4g}" for time in (ms, peer, int8_ms, int8_peer)))
            ratios.setdefault("float32 against float32", []).append(peer / ms)
            if has_int8:
                ratios.setdefault("int8 against float32", []).append(peer / int8_ms)
            if has_int8_peer:
                ratios.setdefault("int8 LSTM against int8", []).append(int8_peer / int8_ms)
        header("Times the peer's speed", "Cases", "Geometric mean", "Least", "Cases below 1")
        for name, values in ratios.items():
            row(name, len(values), statistics.geometric_mean(values), min(values), sum(value < 1 for value in values))


def label(flags: str) -> str:
    shown = flags.split(" --steps")[0]
    return f"`{shown}`" if shown else "none"


def main() -> None:
    suites = ["train", "shapes", "threads", "score", "models", "layer"]
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument(
        "--python",
        action="append",
        required=True,
        help="a Python with PyTorch, once for each build; the first needs ONNX Runtime too",
    )
    cli.add_argument("--onednn", help="peers/onednn_rnn.cpp, compiled")
    cli.add_argument("--bench", default="build/bin/vrnn-bench")
    cli.add_argument("--suite", action="append", choices=[*suites, "bf16"], help="by default, all but bf16")
    cli.add_argument("--rounds", type=int, default=2)
    cli.add_argument("--shapes", type=int, default=12, help="how many random shapes")
    cli.add_argument("--seed", type=int, default=0, help="of the random shapes")
    args = cli.parse_args()
    comparison = Comparison(args)
    print(f"FMA peak on two threads: {comparison.ours('peak')['gflops']:.0f} GFLOP/s")
    for suite in args.suite or suites:
        getattr(comparison, suite)()


if __name__ == "__main__":
    main()
