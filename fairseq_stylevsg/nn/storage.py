"""Building, loading and saving networks, without fairseq. Loading never runs code from a file."""

import argparse
import pickle
import zipfile
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.files import replacing
from fairseq_stylevsg.nn.lm import StoryLM
from fairseq_stylevsg.nn.network import Spec, StoryNetwork
from fairseq_stylevsg.nn.transformer import StoryTransformer

ARCHITECTURES: dict[str, type[StoryNetwork]] = {"style_vsg_transformer": StoryTransformer, "style_vsg_lm": StoryLM}
BUNDLED = Path(__file__).parent.parent / "bundled"
WEIGHTS = "model.safetensors"
State = dict[str, Tensor]


def build_network(spec: Spec, state: State | None = None) -> StoryNetwork:
    if spec.architecture not in ARCHITECTURES:
        raise InputError(f"unknown architecture {spec.architecture}; this release has {', '.join(ARCHITECTURES)}")
    network = ARCHITECTURES[spec.architecture](spec)
    if state is not None:
        try:
            network.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(f"the model's weights do not fit its description: {str(error)[:300]}") from None
    return network


def read_model(path: Path) -> tuple[Spec, State]:
    """From a model folder, its safetensors file, or a checkpoint of fairseq-train."""
    file = path / WEIGHTS if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{path}: no model there; give a checkpoint file, or a folder that holds {WEIGHTS}")
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as saved:
                return Spec.from_json((saved.metadata() or {})["spec"]), {k: saved.get_tensor(k) for k in saved.keys()}  # noqa: SIM118
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved = torch.load(file, map_location="cpu", weights_only=True, mmap=True)["model"]
        spec = Spec.from_json(saved.pop("_extra_state"))
        return spec, {key.removeprefix("network."): tensor for key, tensor in saved.items()}
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    except pickle.UnpicklingError:
        raise InputError(f"{file}: holds objects that could run code, so it was not loaded") from None
    except (KeyError, TypeError):
        raise InputError(f"{file}: not a storyteller of this project") from None
    except (SafetensorError, RuntimeError, OSError, ValueError):
        raise InputError(f"{file}: damaged or cut short; copy it again") from None


def check_checkpoint(path: Path) -> None:
    if path.is_file() and not zipfile.is_zipfile(path):
        raise InputError(f"{path}: damaged or cut short; copy it again")


def check_model_folder(folder: Path) -> None:
    """A model may be written only where it replaces nothing, or another model of ours."""
    if folder.resolve() == BUNDLED.resolve() and (folder / WEIGHTS).exists():
        raise InputError(f"{folder} is the bundled model; choose another --out")
    if folder.is_file():
        raise InputError(f"{folder} is a file; --out names a folder")
    if (folder / WEIGHTS).exists():
        read_model(folder)


def write_model(folder: Path, spec: Spec, state: State) -> None:
    """In fp16, which keeps more of each weight than the bf16 that it is run in."""
    check_model_folder(folder)
    with replacing(folder / WEIGHTS) as partial:
        save_file(
            {key: value.detach().cpu().half().contiguous() for key, value in state.items()},
            partial,
            {"spec": spec.to_json()},
        )
