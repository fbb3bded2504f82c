"""The architectures of the paper's baselines. Each has the `paper` preset's settings, and a `_small` twin."""

from argparse import Namespace
from dataclasses import dataclass, fields
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.models import register_model, register_model_architecture

from fairseq_stylevsg.baselines.gru import GRUConfig, TermGRU
from fairseq_stylevsg.baselines.networks import DLN, ObjectInput, TermWriter
from fairseq_stylevsg.models.style_vsg import PAPER, SMALL, StoryModel, TransformerFlags
from fairseq_stylevsg.nn.network import StoryNetwork
from fairseq_stylevsg.nn.storage import ARCHITECTURES
from fairseq_stylevsg.nn.transformer import TransformerConfig


@dataclass
class GRUFlags(GRUConfig, FairseqDataclass):
    pass


def _register(name: str, network: type[StoryNetwork], config: type, flags: type, preset: dict[str, Any]) -> None:
    ARCHITECTURES[name] = network
    model = type(f"{network.__name__}Model", (StoryModel,), {"architecture": name, "config_type": config})
    register_model(name, dataclass=flags)(model)
    for suffix, values in (("paper", preset), ("paper_small", preset | SMALL)):
        own = {field.name: values[field.name] for field in fields(config) if field.name in values}

        @register_model_architecture(name, f"{name}_{suffix}")
        def apply(args: Namespace, own: dict[str, Any] = own) -> None:
            for key, value in own.items():
                setattr(args, key, getattr(args, key, value))


_register("dln", DLN, TransformerConfig, TransformerFlags, PAPER)
_register("object_input", ObjectInput, TransformerConfig, TransformerFlags, PAPER | {"no_concept_words": False})
_register("semstyle_writer", TermWriter, TransformerConfig, TransformerFlags, PAPER)
_register("semstyle_gru", TermGRU, GRUConfig, GRUFlags, PAPER)
