"""The `stylevsg` command.

Each public module here is one command, with `add_arguments(parser)` and `run(args)`; its docstring is the help.
They import torch and the rest inside `run`, so that `--help` answers at once.
"""

import argparse
import importlib
import logging
import pkgutil
import sys
from collections.abc import Sequence

from fairseq_stylevsg import __version__
from fairseq_stylevsg.errors import InputError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="stylevsg", description="Stories about photos, in a style of your choice.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            about = module.__doc__ or ""
            command = commands.add_parser(found.name.replace("_", "-"), help=about.split("\n")[0], description=about)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    logger, handler = logging.getLogger("fairseq_stylevsg"), logging.StreamHandler()
    logging.root.addHandler(logging.NullHandler())  # or importing fairseq would turn on every library's debug lines
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        args.run(args)
    except (InputError, OSError) as error:
        print(f"stylevsg: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        logger.removeHandler(handler)
    return 0
