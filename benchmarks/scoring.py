"""Times `stylevsg evaluate` beside pycocoevalcap on METEOR, CIDEr, BLEU-4 and ROUGE-L, and checks that they agree.

    python benchmarks/scoring.py STORIES.jsonl REFERENCES.jsonl

Both files hold story records in VIST's tokenised form, in the same order, with album ids. Each side is a whole
process, from start to printed scores.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from unittest import mock

NAMES = ("meteor", "cider", "bleu4", "rouge_l")


def by_album(path: Path) -> dict[str, list[str]]:
    albums = defaultdict(list)
    for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        text = record.get("text") or " ".join(record["sentences"])
        albums[record["album_id"]].append(" ".join(text.encode("ascii", "ignore").decode().lower().split()))
    return albums


def peer_scores(stories: Path, references: Path) -> dict[str, float]:
    """pycocoevalcap's four scorers, unchanged but for VIST's METEOR flags."""
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    start = subprocess.Popen
    with mock.patch("subprocess.Popen", lambda command, **options: start([*command[:-1], "-t", "hter"], **options)):
        meteor = Meteor()  # Java loads its tables while the other three are scored: the peer's fastest order
    pair = by_album(references), {album: texts[:1] for album, texts in by_album(stories).items()}
    return {
        "cider": 100 * Cider().compute_score(*pair)[0],
        "bleu4": 100 * Bleu().compute_score(*pair, verbose=0)[0][3],
        "rouge_l": 100 * Rouge().compute_score(*pair)[0],
        "meteor": 100 * meteor.compute_score(*pair)[0],
    }


def timed(command: list[str]) -> tuple[float, dict[str, float]]:
    start = time.perf_counter()
    printed = subprocess.check_output(command)
    return time.perf_counter() - start, json.loads(printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stories", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", action="store_true", help="only print pycocoevalcap's scores")
    args = parser.parse_args()
    if args.peer:
        print(json.dumps(peer_scores(args.stories, args.references)))
        return

    stories, references = str(args.stories), str(args.references)
    ours = ["stylevsg", "evaluate", stories, "--references", references, "--metrics", ",".join(NAMES), "--json"]
    peer = [sys.executable, __file__, stories, references, "--peer"]
    commands = {"pycocoevalcap": peer, "stylevsg": ours}
    seconds, scores = defaultdict(list), {}
    for _ in range(args.repeats):
        for name, command in commands.items():
            elapsed, scores[name] = timed(command)
            seconds[name].append(elapsed)
    for name, times in seconds.items():
        median, values = statistics.median(times), "  ".join(f"{key} {scores[name][key]:.3f}" for key in NAMES)
        ratio = statistics.median(seconds["pycocoevalcap"]) / median
        print(f"{name:14} {median:5.1f} s ({min(times):.1f} to {max(times):.1f})  {ratio:.2f}x  {values}")
    if any(abs(found[key] - scores["pycocoevalcap"][key]) > 0.01 for found in scores.values() for key in NAMES):
        sys.exit("the scores differ by more than 0.01")


if __name__ == "__main__":
    main()
