"""The reference-free quality score."""

import json
from itertools import product

import pytest
import toy

from fairseq_stylevsg.cli import main
from fairseq_stylevsg.metrics import Settings, corpus_score, evaluate
from fairseq_stylevsg.metrics.quality_network import load_quality
from fairseq_stylevsg.metrics.quality_text import normalise
from fairseq_stylevsg.records import Story

STORY = (
    "Last weekend my sister and I drove up to the lake.",
    "We rented a small boat and rowed out to the island.",
    "There we found a quiet beach, where we ate our lunch.",
    "In the afternoon it began to rain, so we hurried back.",
    "By the time we got home, we were soaked but happy.",
)


def test_formatting_is_invisible():
    typed = ["“We can’t go,” said Mary!!  It's Bo's   day-trip…", "we stay"]
    assert normalise(typed) == normalise(["we ca n't go said [female] . it 's bo 's day trip . we stay ."])
    assert normalise(typed) == ("we can't go said mary", "it's bo's day trip", "we stay")


def test_the_bundled_score_falls_when_a_story_is_spoiled():
    spoiled = [[STORY[n] for n in order] for order in ((4, 2, 0, 3, 1), (0, 1, 1, 3, 4), (0, 1), (2,) * 5, ())]
    whole, *others = load_quality(None).scores([normalise(story) for story in (STORY, *spoiled)])
    assert 50 < whole <= 100 and max(others) < whole and others[-1] == 0


def test_one_story_for_every_album_shares_its_score_and_only_on_request():
    stories = [Story(str(n), album_id=str(n), sentences=STORY) for n in range(4)]
    assert corpus_score(stories, None, "quality") == pytest.approx(corpus_score(stories[:1], None, "quality") / 4)
    assert "quality" not in evaluate([stories])[0].scores


def test_a_score_fitted_to_edits_prefers_held_out_edits(base_model, tmp_path, capsys):
    records = []
    for n, (first, second, third) in enumerate(product(toy.COLOURS, repeat=3)):
        text = [f"We saw a {first} wall.", f"My aunt sat on a {second} hat.", f"The king wished for a {third} carpet."]
        records.append({"story_id": n, "original": [*text[:2], f"We saw a {third} wall."], "sentences": text})
    for split, part in (("train", records[16:]), ("valid", records[:8]), ("test", records[8:16])):
        toy.write_records(tmp_path / f"{split}.jsonl", part)
    model = tmp_path / "model"
    assert main(["train-quality", str(tmp_path), f"--out={model}", f"--base-model={base_model}", "--epochs=15"]) == 0
    capsys.readouterr()

    assert main(["analyze", str(tmp_path / "test.jsonl"), "--quality", f"--quality-model={model}", "--json"]) == 0
    rows = {row["pair"]: row for row in map(json.loads, capsys.readouterr().out.splitlines()) if "pair" in row}
    assert rows["edit"]["wins"] == 100 and rows["truncated"]["wins"] > 75
    found = corpus_score(tmp_path / "test.jsonl", None, "quality", Settings(quality_model=model))
    assert found == pytest.approx(rows["edit"]["first"], abs=0.5)
