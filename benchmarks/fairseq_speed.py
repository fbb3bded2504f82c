"""Times fairseq-train and fairseq-generate at the paper's size, beside fairseq's stock transformer of the same size.

    python benchmarks/fairseq_speed.py

Both sides get the same random stories over 30,820 words, 6+6 layers 512 wide, and fairseq's own clocks. The stock model
reads five source tokens where ours reads five photos, and writes each story as one sequence. In decoding, both write
exactly 65 tokens for each story with beam 5. Ours also runs CLIP on each sentence, for its memory.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fairseq_stylevsg
from fairseq_stylevsg.corpus.binarize import binarize
from fairseq_stylevsg.corpus.databin import FORMAT, MANIFEST, sentence_type
from fairseq_stylevsg.encoders.clip import DEFAULT_ENCODER
from fairseq_stylevsg.encoders.concepts import concept_counts
from fairseq_stylevsg.records import Story, write_stories

WORDS, DIM, LENGTH = 30820, 512, 12
PLUGIN = f"--user-dir {fairseq_stylevsg.__path__[0]}"  # stock fairseq needs it too, to load its own checkpoint safely
OURS = f"{PLUGIN} --task stylized_vist"
STOCK = f"{PLUGIN} --task translation -s in -t out --required-batch-size-multiple 1"
TRAINING = (
    "--criterion label_smoothed_cross_entropy --label-smoothing 0.1 --lr 0.00001 --dropout 0.2 --disable-validation "
    "--log-format json --log-interval 1 --no-epoch-checkpoints --no-save-optimizer-state --num-workers 1"
)


def write_data(root: Path, sequences: int) -> None:
    """Sentences of 5 to 20 words, as VIST's and the books' are. The words are real, so CLIP's cost is too."""
    from open_clip import SimpleTokenizer

    rng, concepts = np.random.default_rng(0), list(concept_counts())
    real = [piece[:-4] for piece in SimpleTokenizer().encoder if re.fullmatch(r"[a-z]{2,}</w>", piece)]
    words = np.array(list(dict.fromkeys(concepts + real))[: WORDS - 9])
    sizes = {"train.factual": 1280, "train.fairy": 1280, "test.factual": sequences}
    parts = {
        name: [
            Story(str(n), sentences=tuple(" ".join(rng.choice(words, rng.integers(5, 21))) for _ in range(5)))
            for n in range(size)
        ]
        for name, size in sizes.items()
    }
    ours, stock = root / "ours", root / "stock"
    for folder in (ours, stock):
        folder.mkdir()
    binarize(parts, words.tolist(), 1, ours)
    counts: dict[str, dict[str, dict[str, int]]] = {}
    for name, stories in parts.items():
        table = np.zeros((len(stories), 5), sentence_type(DIM))
        table["photo"], table["feature"] = rng.integers(1000, size=table.shape), rng.normal(size=(*table.shape, DIM))
        np.save(ours / f"{name}.npy", table)
        write_stories(ours / f"{name}.jsonl", stories)
        split, style = name.split(".")
        counts.setdefault(split, {})[style] = {"stories": len(stories)}
        with (stock / f"{split}.in-out.in").open("a") as sources, (stock / f"{split}.in-out.out").open("a") as targets:
            sources.writelines(" ".join(rng.choice(words, 5)) + "\n" for _ in stories)
            targets.writelines(f" {words[0]} ".join(story.sentences) + "\n" for story in stories)
    np.save(ours / "photos.npy", rng.normal(size=(1000, DIM)).astype(np.float16))
    (ours / "concepts.txt").write_text("\n".join(concepts))
    space = {"photo_mean": DIM, "text_mean": DIM, "concepts": (len(concepts), DIM), "log_counts": len(concepts)}
    np.savez(ours / "space.npz", **{name: rng.normal(size=shape).astype(np.float32) for name, shape in space.items()})
    manifest = {"format": FORMAT, "encoder": DEFAULT_ENCODER, "styles": ["factual", "fairy"], "counts": counts}
    (ours / MANIFEST).write_text(json.dumps(manifest))
    for side in ("in", "out"):
        (stock / f"dict.{side}.txt").write_text((ours / "dict.txt").read_text())


def run(command: str, data: Path, flags: str) -> tuple[str, float]:
    """What the command printed, and its peak memory in GB."""
    arguments = [Path(sys.executable).with_name(command), data, *flags.split()]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(printed)
    return printed, usage.ru_maxrss / 2**20


def train(root: Path, side: str, updates: int, batch: int) -> tuple[list[float], float]:
    model = {
        "ours": f"{OURS} --arch style_vsg_transformer --optimizer fused_adam",
        "stock": f"{STOCK} --arch transformer --share-all-embeddings --optimizer adam --dataset-impl raw",
    }[side]
    flags = f"{model} {TRAINING} --batch-size {batch} --max-update {updates} --save-dir {root / side / 'model'}"
    printed, memory = run("fairseq-train", root / side, flags)
    return [float(rate) for rate in re.findall(r'"wps": "([\d.]+)"', printed)][1:], memory


def generate(root: Path, side: str, batch: int) -> tuple[list[float], float]:
    length = LENGTH if side == "ours" else 5 * (LENGTH + 1) - 1
    task = f"{OURS} --target-style fairy --keep-offensive" if side == "ours" else f"{STOCK} --dataset-impl raw"
    flags = f"{task} --path {root / side / 'model/checkpoint_last.pt'} --beam 5 --batch-size {batch} --quiet"
    printed, memory = run("fairseq-generate", root / side, f"{flags} --min-len {length} --max-len-b {length}")
    stories, tokens, rate = re.search(
        r"Translated (\d+) .*\(([\d,]+) tokens\).*\(([\d.]+) sentences/s", printed
    ).groups()
    assert int(tokens.replace(",", "")) == int(stories) * 5 * (LENGTH + 1)
    return [float(rate)], memory


def report(work: str, results: dict[str, tuple[list[float], float]]) -> None:
    for side, (rates, memory) in results.items():
        print(f"{work}, {side}: {statistics.median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f}), {memory:.1f} GB")
    print(f"{work}: {statistics.median(results['ours'][0]) / statistics.median(results['stock'][0]):.2f} times as fast")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--updates", type=int, default=5, help="the first is not timed")
    parser.add_argument("--train-batch", type=int, default=128, help="stories in an update")
    parser.add_argument("--sequences", type=int, default=128, help="stories to generate")
    parser.add_argument(
        "--batches", type=int, nargs="+", default=[32, 128], help="each side's best for generating counts"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_data(root := Path(folder), args.sequences)
        sides = ("ours", "stock")
        report("training, tokens/s", {side: train(root, side, args.updates, args.train_batch) for side in sides})
        report("beam 5, stories/s", {side: max(generate(root, side, n) for n in args.batches) for side in sides})


if __name__ == "__main__":
    main()
