"""Train the style classifiers and language models that `evaluate` judges by.

Reports how each does on the dataset's held-out books. An interrupted run continues when started again.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="a prepared dataset")
    add("--out", type=Path, required=True, metavar="FOLDER", help="where the judges go")
    add("--preset", choices=("cpu", "paper"), default="cpu", help="paper is BERT-base and GPT-2 (default: cpu)")
    add("--classifier", metavar="MODEL", help="a Hugging Face encoder or its folder, tuned as in the paper preset")
    add("--language-model", metavar="MODEL", help="a Hugging Face model or its folder, in place of the preset's")
    add("--no-perplexity", action="store_true", help="train only the classifiers")
    add("--seed", type=int, default=1, metavar="N")


def run(args: argparse.Namespace) -> None:
    from fairseq_stylevsg.metrics.judges.presets import PRESETS
    from fairseq_stylevsg.metrics.judges.training import train_judges

    preset = PRESETS[args.preset]
    if args.classifier:
        preset = replace(preset, classifier=replace(PRESETS["paper"].classifier, model=args.classifier))
    if args.language_model:
        preset = replace(preset, language_model=replace(preset.language_model, model=args.language_model))
    panel = train_judges(args.data, args.out, args.preset, preset, args.seed, not args.no_perplexity)
    for name, judge in panel.judges.items():
        print(f"{name}: {_result(judge)}")


def _result(judge: dict[str, Any]) -> str:
    where = f"on {sum(judge['held_out'].values())} held-out stories"
    if "accuracy" in judge:
        recalls = ", ".join(f"{style} {recall:.1f}%" for style, recall in judge["recall"].items())
        return f"accuracy {judge['accuracy']:.1f}% {where} ({recalls})"
    if "perplexity" in judge:
        return f"perplexity {judge['perplexity']:.1f} {where}"
    return "not tested, since a style has no held-out stories"
