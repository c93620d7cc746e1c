#!/usr/bin/env python3
"""Writes torch.safetensors: what stock PyTorch computes, in float64, for the tests to match."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
cases = {}


def record(name, tensors):
    cases.update({f"{name}.{key}": value.detach().clone().contiguous() for key, value in tensors.items()})


def layer_case(name, layer, lengths=None):
    x = torch.randn((3, 6, 4) if layer.batch_first else (6, 3, 4), requires_grad=True)
    y, state = layer(x if lengths is None else pack_padded_sequence(x, lengths, enforce_sorted=False))
    y = y if lengths is None else pad_packed_sequence(y)[0]
    dy = torch.randn_like(y)
    (y * dy).sum().backward()
    record(name, {"x": x, "y": y, "dy": dy, "dx": x.grad, "h": state[0] if isinstance(state, tuple) else state})
    record(f"{name}.weights", dict(layer.named_parameters()))
    record(f"{name}.gradients", {key: p.grad for key, p in layer.named_parameters()})


layer_case("rnn", nn.RNN(4, 5, 2))
layer_case("relu", nn.RNN(4, 5, 2, nonlinearity="relu"))
layer_case("projected", nn.LSTM(4, 5, 2, proj_size=3))
layer_case("no_bias", nn.GRU(4, 5, 2, bias=False))
layer_case("batch_major", nn.GRU(4, 5, 2, batch_first=True))
layer_case("bidirectional", nn.LSTM(4, 5, 2, bidirectional=True), torch.tensor([3, 6, 5]))

for name, cell in {"lstm_cell": nn.LSTMCell(4, 5), "gru_cell": nn.GRUCell(4, 5), "rnn_cell": nn.RNNCell(4, 5)}.items():
    x = torch.randn(3, 4)
    y = cell(x)
    record(name, {"x": x, "y": y[0] if isinstance(y, tuple) else y})
    record(f"{name}.weights", dict(cell.named_parameters()))

a, b = torch.randn(2, 3, 4, 5).unbind()
ids = torch.tensor([[0, 4, 2, 2], [1, 2, 3, 0], [4, 4, 1, 2]])
record("ops", {"a": a, "b": b, "ids": ids, "half": torch.tensor([0, -1.5, 65504, 6e-8, 0.1]).half()})
record("ops", {"brain": torch.tensor([0, -1.5, 3e38, 0.1]).bfloat16()})
record("ops", {"half_exact": cases["ops.half"].double(), "brain_exact": cases["ops.brain"].double()})
for name, function in {
    "arithmetic": lambda a, b: (a * b - a / (b * b + 1) + 2) * -a,
    "functions": lambda a, b: (
        a.sigmoid() * b.tanh() + a.exp() + (b.abs() + 2).log().sqrt() + a.relu() + F.softplus(b).square()
    ),
    "extremes": lambda a, b: torch.maximum(a, b) + 2 * torch.minimum(a, b),
    "broadcast": lambda a, b: a * b[0, 0] + b[:, :, :1] + b[:, :1],
    "softmax": lambda a, b: a.softmax(-1) + b.log_softmax(-1),
    "layer_norm": lambda a, b: F.layer_norm(a, (5,), b[0, 0], b[1, 0]),
    "matmul": lambda a, b: a @ b.transpose(1, 2) + a @ b[0].T,
    "linear": lambda a, b: F.linear(a, b[0], b[1, :, 0]),
    "reductions": lambda a, b: a.sum(1) * b.mean(1) + a.amax(1) + a.sum() + b.mean() + a.sum(2)[:, :1],
    "shapes": lambda a, b: torch.cat([a, b], 1).transpose(0, 2)[1:4].reshape(9, 8),
    "gather": lambda a, b: a[0][ids[:, 2]] + b.gather(2, ids[..., None])[:, 0],
    "stop_gradient": lambda a, b: a * b.detach() + b,
    "cross_entropy": lambda a, b: F.cross_entropy((a + b).flatten(0, 1), ids.flatten(), ignore_index=2),
    "binary_cross_entropy": lambda a, b: F.binary_cross_entropy_with_logits(a * 30, b.sigmoid()),
    "squared_error": F.mse_loss,
    "gaussian": lambda a, b: F.gaussian_nll_loss(a, torch.ones_like(a), b.exp(), full=True),
}.items():
    x, y = a.clone().requires_grad_(), b.clone().requires_grad_()
    result = function(x, y)
    dy = torch.randn_like(result)
    (result * dy).sum().backward()
    record(f"ops.{name}", {"y": result, "dy": dy, "da": x.grad, "db": y.grad})

# The loss looks rows up, so that its gradient is sparse.
start = torch.randn(6, 3)
record("optimisers", {"start": start})
for name, make in {
    "sgd": lambda p: torch.optim.SGD(p, 0.1),
    "sgd_decay": lambda p: torch.optim.SGD(p, 0.1, weight_decay=0.05),
    "momentum": lambda p: torch.optim.SGD(p, 0.1, momentum=0.8, weight_decay=0.05),
    "nesterov": lambda p: torch.optim.SGD(p, 0.1, momentum=0.8, nesterov=True),
    "adam": lambda p: torch.optim.Adam(p, 0.1, weight_decay=0.05),
    "adamw": lambda p: torch.optim.AdamW(p, 0.1),
}.items():
    w = start.clone().requires_grad_()
    optimiser = make([w])
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 20)
    for step in range(20):
        optimiser.zero_grad()
        (w[[step % 6, step % 4, 0]].tanh() - 0.5).square().sum().backward()
        nn.utils.clip_grad_norm_([w], 1.0)
        optimiser.step()
        cosine.step()
    record("optimisers", {name: w})

optimiser = torch.optim.SGD([torch.zeros(1)], 1.0)
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=2)
losses, rates = torch.rand(40) + 0.5, []
for loss in losses:
    plateau.step(loss)
    rates.append(optimiser.param_groups[0]["lr"])
record("plateau", {"losses": losses, "rates": torch.tensor(rates)})

save_file(cases, Path(__file__).parent / "torch.safetensors")
