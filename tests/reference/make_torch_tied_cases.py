#!/usr/bin/env python3
"""Writes tied/: a language model with tied weights in PyTorch's two forms, and its logits."""

from pathlib import Path

import torch
from safetensors.torch import save_file, save_model

torch.manual_seed(0)
model = torch.nn.ModuleDict(
    {"embedding": torch.nn.Embedding(5, 3), "rnn": torch.nn.RNN(3, 3), "decoder": torch.nn.Linear(3, 5)}
)
model.decoder.weight = model.embedding.weight
tokens = torch.randint(5, (4, 2))
logits = model.decoder(model.rnn(model.embedding(tokens))[0]).detach()

output_directory = Path(__file__).parent / "tied"
output_directory.mkdir(exist_ok=True)
save_model(model, output_directory / "save_model.safetensors")
copies = {name: tensor.clone() for name, tensor in model.state_dict().items()}
save_file(copies, output_directory / "state_dict.safetensors")
save_file({"tokens": tokens, "logits": logits}, output_directory / "outputs.safetensors")
