"""Turn a checkpoint of fairseq-train into a small model folder, for `tell --model` and for sharing."""

import argparse
from pathlib import Path

from fairseq_stylevsg.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for model.safetensors")
    parser.add_argument(
        "--force", action="store_true", help="replace a model that is there, with any styles it learned"
    )


def run(args: argparse.Namespace) -> None:
    from fairseq_stylevsg.nn.storage import WEIGHTS, read_model, write_model

    if (args.out / WEIGHTS).exists() and not args.force:
        raise InputError(f"{args.out} already holds a model; choose another --out, or pass --force to replace it")
    write_model(args.out, *read_model(args.checkpoint))
    print(f"Wrote {args.out / WEIGHTS} ({(args.out / WEIGHTS).stat().st_size / 1e6:.1f} MB)")
