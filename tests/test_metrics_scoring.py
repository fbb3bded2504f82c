"""Pairing, intervals, tests of significance, the metrics of wording, and the command line."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fairseq_stylevsg.cli import main
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics import Settings, corpus_score, evaluate
from fairseq_stylevsg.metrics.scoring import geometric_mean
from fairseq_stylevsg.records import Story, write_stories

PEOPLE = [Story(f"s {n}", str(n // 2), text=f"we saw thing{n} near place{n} .") for n in range(40)]


def told(*texts):
    return [Story(str(n), text=text) for n, text in enumerate(texts)]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_stories(tmp_path / "people.jsonl", PEOPLE)

    def run(*arguments):
        status = main(["evaluate", *arguments, "--references", "people.jsonl", "--metrics", "rouge_l,cider"])
        return status, *capsys.readouterr()

    return run


def test_missing_unknown_and_empty_stories_are_named_and_shift_nothing(command, tmp_path):
    stories = [replace(PEOPLE[2], text=""), Story("stray", text="hello"), *PEOPLE[:2:-1]]
    write_stories(tmp_path / "ours.jsonl", stories)
    status, out, err = command("ours.jsonl", "--json")
    row = json.loads(out)
    assert (status, row["missing"], row["unknown"], row["empty"]) == (0, ["s 0", "s 1"], ["stray"], ["s 2"])
    assert all(name in err for name in ("s 0, s 1", "stray", "s 2"))
    assert row["rouge_l"] == pytest.approx(100 * 18 / 19)


@pytest.mark.parametrize(
    ("stories", "references", "message"),
    [
        (PEOPLE + PEOPLE[3:4], PEOPLE, "duplicate story ids: s 3"),
        (PEOPLE, PEOPLE + PEOPLE[3:4], "duplicate story ids: s 3"),
        (told("a"), PEOPLE, "share no story id"),
        ([], PEOPLE, "holds no stories"),
        ([Story("s 1")], PEOPLE, "nothing to score"),
        (PEOPLE, None, "rouge_l needs .*--references"),
        ([Story("#1", text="b")], [Story("#1", text="a"), Story("#2", text="b")], "has no ids"),
        ([Story("1", photo_ids=("a",), text="a")], [Story("1", photo_ids=("b",), text="a")], "other photo_ids"),
    ],
)
def test_what_cannot_be_paired_is_refused(stories, references, message):
    with pytest.raises(InputError, match=message):
        evaluate([stories], references, ["rouge_l"])


def test_an_unknown_metric_lists_the_known_ones():
    with pytest.raises(InputError, match="unknown metric 'blue'.*bleu4"):
        evaluate([PEOPLE], PEOPLE, ["blue"])


def test_fairseq_generate_output_scores_as_its_best_stories(command, tmp_path):
    lines = ["2030-01-01 | INFO | fairseq_cli.generate | loading"]
    for style, ending in ("fairy", "."), ("humor", "again."):
        for n, story in reversed(list(enumerate(PEOPLE))):
            best = story.text.capitalize().removesuffix(".") + ending
            lines += [f"S-{n}\t{story.story_id} {style}", f"H-{n}\t-1\tw@@ e", f"D-{n}\t-1\t{best}", f"D-{n}\t-2\tNo."]
    (tmp_path / "generate.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    fairy, humor = map(json.loads, command("generate.txt", "--json")[1].splitlines())
    assert (fairy["style"], fairy["stories"], fairy["rouge_l"], humor["style"]) == ("fairy", 40, 100, "humor")
    assert 80 < humor["rouge_l"] < 100


def test_the_table_shows_baselines_tests_and_signatures(command):
    status, out, _ = command("people.jsonl", "--baselines")
    header, ours, constant, human = out.splitlines()[:4]
    assert status == 0 and header.split() == ["system", "style", "stories", "rouge_l", "cider"]
    assert "100.00 ±0.00" in ours and constant.startswith("constant story")
    assert human.split()[:4] == ["human", "-", "40", "66.67"]  # four of six tokens, and never against itself
    assert "against people.jsonl" in out and "rouge_l|beta:1.2|group:album" in out


def test_stories_without_an_album_are_not_one_album():
    references = [Story("1", references=(("a b",), ("c", "d"))), Story("2", references=(("e f",),))]
    assert corpus_score([Story("1", text="c d"), Story("2", text="a b")], references, "rouge_l") == 50


def test_the_interval_resamples_albums_not_stories():
    def width(albums):
        stories = [Story(str(n), str(n * albums // 400), text="And so" if n < 200 else "Once") for n in range(400)]
        low, high = evaluate([stories], metrics=["mid_tale"])[0].scores["mid_tale"].interval
        return high - low

    for albums in 400, 40:
        assert width(albums) == pytest.approx(2 * 1.96 * 50 / albums**0.5, rel=0.15)


def test_intervals_from_few_albums_draw_a_warning(caplog):
    evaluate([PEOPLE], metrics=["mid_tale"])
    assert not caplog.text
    evaluate([PEOPLE[:10]], metrics=["mid_tale"])
    assert "under 20 albums" in caplog.text


def test_the_paired_test_sees_a_small_steady_gain_and_no_other():
    def system(mid_tale):
        return told(*("And so" if n in mid_tale else "Once" for n in range(200)))

    systems = [system(range(100)), system(range(90)), system(range(52, 150)), system(range(100)), system([])[1:]]
    base, steady, noisy, same, fewer = (row.scores["mid_tale"] for row in evaluate(systems, metrics=["mid_tale"]))
    assert base.interval[0] < steady.value and steady.p_value < 0.01
    assert noisy.p_value > 0.5 and same.p_value == 1 and base.p_value is fewer.p_value is None


@pytest.mark.parametrize(
    ("metric", "texts", "expected"),
    [
        ("repetition", ["We had fun. We had fun!", "We had fun."], 100 / 5),
        ("distinct2", ["a b c", "A b d"], 3 / 4),
        ("top_opening", ["a b c d e f", "A b c d e g", "a b c d x", "b"], 50),
        ("mid_tale", ["And then we left.", "`` he came", "Once there was a king.", "We left."], 50),
    ],
)
def test_metrics_of_wording(metric, texts, expected):
    assert corpus_score(told(*texts), None, metric) == pytest.approx(expected)


def test_geometric_means_give_the_papers_figures():
    scores = {"meteor": 30.2, "cider": 4.8, "cls": 98.35, "ppl": 9.48}
    means = {"meteor cls": 54.50, "cider cls": 21.73, "meteor cider cls": 24.25, "meteor cider cls ppl": 6.23}
    for names, expected in means.items():
        assert geometric_mean({n: np.array(scores[n]) for n in names.split()}) == pytest.approx(expected, abs=0.005)


def test_a_validation_score_is_the_mean_over_styles_of_a_subset():
    stories = [replace(s, style="fairy") for s in PEOPLE[:4]] + [replace(s, style="humor", text="x") for s in PEOPLE]
    assert corpus_score(stories, PEOPLE, "rouge_l", Settings()) == 50


def test_scoring_words_imports_neither_fairseq_nor_torch():
    code = "import sys, fairseq_stylevsg.metrics; print({'fairseq', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
