#!/usr/bin/env python3
"""Times PyTorch on the models of `vrnn-bench models`: an embedding, one feature, a decoder and an update.

Each uses PyTorch's own layer where there is one, and otherwise a time loop with the input product hoisted out of it.
Prints one JSON line.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch_lm import locked

Forward = Callable[[Tensor], Tensor]
Body = tuple[list[Tensor], Forward, int]  # parameters, forward pass, output width


def stock(layer: nn.RNNBase, width: int) -> Body:
    return list(layer.parameters()), lambda x: layer(x)[0], width


def looped(kind: str, n: int) -> Body:
    """Two layers of a cell that PyTorch lacks."""
    gates, p = 2 if kind == "custom" else 4, 0.5 if kind in ("custom", "layer-norm") else 0.0
    layers = [
        (nn.Linear(n, gates * n), nn.Linear(n, gates * n, bias=False), nn.Parameter(torch.ones(6, n))) for _ in range(2)
    ]

    def run(x: Tensor, project: nn.Linear, recur: nn.Linear, v: Tensor) -> Tensor:
        h = c = x.new_zeros(x.shape[1], n)
        mask, weight, outputs = F.dropout(torch.ones_like(h), p), recur.weight.t(), []
        first, second = weight.chunk(2, 1)
        gains, bias, vectors = v[:4], project.bias.view(gates, n), v.unbind()
        for a in F.linear(x, project.weight) if kind == "layer-norm" else project(x):
            if kind == "custom":
                af, an = a.chunk(2, 1)
                masked = h * mask
                f = torch.addmm(af, masked, first).sigmoid()
                h = torch.lerp(h, torch.addmm(an, f * masked, second).tanh(), f)
            elif kind == "layer-norm":
                normal = F.layer_norm(torch.addmm(a, h * mask, weight).view(-1, 4, n), (n,))
                i, f, g, o = torch.addcmul(bias, normal, gains).unbind(1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * F.layer_norm(c, (n,), vectors[4], vectors[5]).tanh()
            elif kind == "peephole":
                i, f, g, o = torch.addmm(a, h, weight).chunk(4, 1)
                c = f.addcmul(vectors[0], c).sigmoid() * c + i.addcmul(vectors[1], c).sigmoid() * g.tanh()
                h = o.addcmul(vectors[2], c).sigmoid() * c.tanh()
            else:
                i, f, g, o = torch.addmm(a, h, weight).chunk(4, 1)
                new = f.sigmoid() * c + i.sigmoid() * g.tanh()
                keep_h, keep_c = torch.rand(2, *h.shape) < 0.1
                h, c = torch.where(keep_h, h, o.sigmoid() * new.tanh()), torch.where(keep_c, c, new)
            outputs.append(h)
        return torch.stack(outputs)

    def forward(x: Tensor) -> Tensor:
        for layer in layers:
            x = run(locked(x, p), *layer)
        return locked(x, p)

    return [t for a, b, v in layers for t in (*a.parameters(), b.weight, v)], forward, n


def lstm_with(feature: str, n: int, batch: int, window: int) -> Body:
    layer, initial = nn.LSTM(n, n, 2), nn.Parameter(torch.zeros(2, 2, 1, n))
    lengths = torch.tensor([window - b * window // (2 * batch) for b in range(batch)])

    def forward(x: Tensor) -> Tensor:
        if feature == "lengths":
            return pad_packed_sequence(layer(pack_padded_sequence(x, lengths))[0])[0]
        if feature == "learned-state":
            return layer(x, tuple(initial.expand(-1, -1, batch, -1).contiguous()))[0]
        dropped = {name: F.dropout(w, 0.5) for name, w in layer.named_parameters() if "weight_hh" in name}
        return torch.func.functional_call(layer, dropped, (x,))[0]

    return [*layer.parameters(), initial], forward, n


def mixed(n: int) -> Body:
    first, second = nn.LSTM(n, n), nn.GRU(n, n // 2)
    return [*first.parameters(), *second.parameters()], lambda x: second(first(x)[0])[0], n // 2


def attention(n: int) -> Body:
    encoder, decoder = nn.GRU(n, n), nn.GRUCell(2 * n, n)

    def forward(x: Tensor) -> Tensor:
        memory = encoder(x)[0].transpose(0, 1).contiguous()
        keys = memory.transpose(1, 2) * n**-0.5
        h = context = x.new_zeros(x.shape[1], n)
        outputs = []
        for token in x:
            h = decoder(torch.cat([token, context], 1), h)
            context = (torch.bmm(h[:, None], keys).softmax(-1) @ memory)[:, 0]
            outputs.append(torch.cat([h, context], 1))
        return torch.stack(outputs)

    return [*encoder.parameters(), *decoder.parameters()], forward, 2 * n


def regress(output: Tensor) -> Tensor:
    first, second = output.chunk(2, -1)
    target = torch.full_like(first, 0.5)
    gaussian = 0.5 * (second + (target - first).square() * (-second).exp()).mean()
    return F.mse_loss(first, target) + F.binary_cross_entropy_with_logits(second, target) + gaussian


def time_model(name: str, body: Body, args: argparse.Namespace) -> float:
    own, forward, width = body
    embed, decode = nn.Embedding(args.vocab, args.hidden), nn.Linear(width, args.vocab)
    parameters = [*own, *embed.parameters(), *decode.parameters()]
    optimiser: torch.optim.Optimizer = torch.optim.SGD(
        parameters, momentum=0.9 if name == "momentum" else 0, fused=True
    )
    if name == "adamw":
        optimiser = torch.optim.AdamW(parameters, fused=True)
    shape = (args.batch, args.window) if name == "batch-major" else (args.window, args.batch)
    seconds = []
    for _ in range(args.steps + 2):
        start = time.perf_counter()
        inputs, targets = torch.randint(args.vocab, (2, *shape))
        output = decode(forward(embed(inputs)))
        loss = regress(output) if name == "losses" else F.cross_entropy(output.flatten(0, 1), targets.flatten())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        optimiser.step()
        seconds.append(time.perf_counter() - start)
    return round(statistics.median(seconds[2:]) * 1e3, 3)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("names", nargs="*")
    for name, default in dict(hidden=650, vocab=100, batch=20, window=35, threads=2, steps=10).items():
        cli.add_argument(f"--{name}", type=int, default=default)
    args = cli.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)

    n = args.hidden
    bodies: dict[str, Callable[[], Body]] = {
        "rnn": lambda: stock(nn.RNN(n, n, 2), n),
        "relu": lambda: stock(nn.RNN(n, n, 2, nonlinearity="relu"), n),
        "projected": lambda: stock(nn.LSTM(n, n, 2, proj_size=n // 2), n // 2),
        "batch-major": lambda: stock(nn.LSTM(n, n, 2, batch_first=True), n),
        "bidirectional": lambda: stock(nn.LSTM(n, n, 2, bidirectional=True), 2 * n),
        "mixed": partial(mixed, n),
        "attention": partial(attention, n),
        **{name: partial(looped, name, n) for name in ("peephole", "layer-norm", "custom", "zoneout")},
        **{
            name: partial(lstm_with, name, n, args.batch, args.window)
            for name in ("weight-drop", "lengths", "learned-state")
        },
        **{name: lambda: stock(nn.LSTM(n, n, 2), n) for name in ("losses", "momentum", "adamw")},
    }
    times = {name: time_model(name, bodies[name](), args) for name in args.names or bodies}
    print(json.dumps({"hidden": n, "torch": torch.__version__, "ms_per_step": times}))


if __name__ == "__main__":
    main()
