"""Print the folder to give fairseq as --user-dir."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has none."""


def run(args: argparse.Namespace) -> None:
    print(Path(__file__).parent.parent)
