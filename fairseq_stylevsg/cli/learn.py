"""Learn a new style from a folder of books."""

import argparse
import shlex
from pathlib import Path

from fairseq_stylevsg.cli._arguments import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("style", help="a name for the style")
    add("texts", type=Path, nargs="+", help="text files of English prose, or folders of them")
    add("--out", type=Path, required=True, metavar="DIR", help="the new model; one that is there gains the style")
    add("--model", type=Path, help="the model or checkpoint to add to (default: the one in --out, else the bundled)")
    add("--photos", type=Path, action="append", default=[], metavar="DIR", help="a pool of photos to mine (optional)")
    add("--minutes", type=positive, default=18, help="cut training short so as to end by then (default 18)")


def run(args: argparse.Namespace) -> None:
    from fairseq_stylevsg.learning import learn_style

    learn_style(args.style, args.texts, args.out, args.model, args.photos, args.minutes)
    print(f"Try it: stylevsg tell PHOTOS --model {shlex.quote(str(args.out))} --style {args.style}")
