"""Scores the stories of reproduce.sh, and writes scores.jsonl, tables.md and plot.svg beside them.

published.tsv has the figures of Yang and Jin, "Attractive Storyteller", ACL 2023.
"""

import argparse
import csv
import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics import Row, Score, Settings, bootstrap, evaluate
from fairseq_stylevsg.records import FACTUAL

COLUMNS = {"meteor": "METEOR", "cider": "CIDEr", "cls": "Style, %", "ppl": "Perplexity", "grounding": "Grounding"}
# Each table's other rows are tested against its first.
SYSTEMS = {
    "stylevsg": "StyleVSG",
    "multi": "StyleVSG-Multi",
    "seq2seq": "Seq2Seq",
    "strap": "Seq2Seq+STRAP",
    "dln": "DLN",
    "semstyle_transformer": "SemStyle-Transformer",
    "semstyle_gru": "SemStyle-GRU",
}
ABLATIONS = {
    "stylevsg": "StyleVSG",
    "seed2": "The same, seed 2",
    "seed3": "The same, seed 3",
    "no_order": "No order embedding",
    "no_memory": "No memory",
    "no_visual_memory": "No visual memory",
    "no_multitask": "No multi-task training",
    "no_matching": "No image-text matching",
    "objects": "Object words as input",
}
ADDITIONS = {
    "ours": "All our additions",
    "ours_no_hubs": "No hub correction",
    "ours_no_text": "No text features",
    "ours_no_concepts": "No concept words",
    "ours_no_reranking": "No reranking",
    "ours_no_guidance": "No guidance",
    "ours_beam": "The paper's beam search",
}
Rows = dict[tuple[str, str], Row]  # by system and style


def score_all(work: Path, metrics: list[str]) -> Rows:
    files = [
        f for f in sorted(work.glob("stories/*.*.jsonl")) if f.name.split(".")[0] in SYSTEMS | ABLATIONS | ADDITIONS
    ]
    if not files:
        raise InputError(f"{work / 'stories'} has no stories; run the generate stage first")
    references, settings = work / "data" / "eq2" / f"test.{FACTUAL}.jsonl", Settings(judges=work / "judges")
    rows = evaluate(files, references, metrics, settings)
    return {(file.name.split(".")[0], file.name.split(".")[1]): row for file, row in zip(files, rows, strict=True)}


def cell(score: Score, base: Score, published: str) -> str:
    if score.value is None:
        return ""
    text = f"{score.value:.1f}" + (f" ±{(score.interval[1] - score.interval[0]) / 2:.1f}" if score.interval else "")
    if base.value is not None and score.value != base.value:
        p_value = bootstrap.p_value(score.value - base.value, score.resampled - base.resampled)
        if p_value is not None and p_value < 0.05:
            text += " ↑" if score.value > base.value else " ↓"
    return text + (f" *({published})*" if published else "")


def table(title: str, labels: dict[str, str], style: str, rows: Rows) -> str:
    """Without its first system a table is left out, since nothing could be tested."""
    if (base := rows.get((next(iter(labels)), style))) is None:
        return ""
    with Path(__file__).with_name("published.tsv").open(encoding="utf-8") as file:
        published = {line["system"]: line for line in csv.DictReader(file, delimiter="\t") if line["style"] == style}
    names = [name for name, score in base.scores.items() if score.value is not None]
    lines = [["", *(COLUMNS.get(name, name) for name in names)], ["---"] * (len(names) + 1)]
    for system, label in labels.items():
        if row := rows.get((system, style)):
            theirs = published.get(system, {})
            lines.append([label, *(cell(row.scores[n], base.scores[n], theirs.get(n) or "") for n in names)])
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw(axes: Any, title: str, labels: dict[str, str], style: str, rows: Rows) -> None:
    for n, (system, label) in enumerate(labels.items()):
        if row := rows.get((system, style)):
            x, y, colour = row.scores["cls"], row.scores["grounding"], f"C{n - 1}" if n else "black"
            axes.plot(x.value, y.value, "os^vDP<>X"[n], color=colour, label=label, zorder=3)
            if x.interval and y.interval:
                axes.hlines(y.value, *x.interval, color=colour, alpha=0.35)
                axes.vlines(x.value, *y.interval, color=colour, alpha=0.35)
    axes.set(title=title, xlabel="Style accuracy, %", ylabel="Grounding", xlim=(-3, 103))
    if axes.lines:
        axes.legend(fontsize=7, loc="best")


def plot(panels: list[tuple[str, dict[str, str], str]], rows: Rows, out: Path) -> None:
    figure = Figure((12, 3.8 * -(-len(panels) // 3)), layout="constrained")
    grid = figure.subplots(-(-len(panels) // 3), 3, sharey=True, squeeze=False).ravel()
    for axes, panel in zip(grid, panels):
        draw(axes, *panel, rows)
    for axes in grid[len(panels) :]:
        axes.remove()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "plot"}):
        figure.savefig(out, metadata={"Date": None})


def report(work: Path, styles: list[str], metrics: list[str]) -> None:
    rows = score_all(work, metrics)
    lines = [json.dumps(row.to_json() | {"system": system}) + "\n" for (system, _), row in rows.items()]
    (work / "scores.jsonl").write_text("".join(lines), encoding="utf-8")
    panels = [(f"Baselines, {style}", SYSTEMS, style) for style in styles]
    panels += [(f"Ablations, {styles[0]}", ABLATIONS, styles[0]), (f"Additions, {styles[0]}", ADDITIONS, styles[0])]
    tables = "\n".join(filter(None, (table(*panel, rows) for panel in [("Factual", SYSTEMS, FACTUAL), *panels])))
    (work / "tables.md").write_text(tables, encoding="utf-8")
    print(tables)
    if {"cls", "grounding"} <= set(metrics):
        plot(panels, rows, work / "plot.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that reproduce.sh filled")
    parser.add_argument("--styles", nargs="+", required=True, help="the ablations' style first")
    parser.add_argument("--metrics", default=",".join(COLUMNS), help="default: %(default)s")
    args = parser.parse_args()
    try:
        report(args.work, args.styles, args.metrics.split(","))
    except InputError as error:
        sys.exit(f"report.py: {error}")
