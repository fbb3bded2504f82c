"""All that touches fairseq. Importing this registers every task, model and optimiser."""

import argparse
import importlib
import pkgutil

import torch

# Checkpoints hold this harmless class. Allowing it keeps torch's safe loading on for everything else.
torch.serialization.add_safe_globals([argparse.Namespace])

for _package in ("fairseq_stylevsg.tasks", "fairseq_stylevsg.models"):
    for _module in pkgutil.iter_modules(importlib.import_module(_package).__path__):
        importlib.import_module(f"{_package}.{_module.name}")
