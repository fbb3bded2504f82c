"""`stylevsg prepare`, and the story files that it reads."""

import json
import shutil

import pytest
import toy
from fairseq.data import Dictionary
from fairseq.data.indexed_dataset import MMapIndexedDataset

from fairseq_stylevsg.cli import main
from fairseq_stylevsg.corpus import prepare as preparation
from fairseq_stylevsg.corpus.databin import DataBin
from fairseq_stylevsg.corpus.story_files import normalise, read_story_file
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.records import Story, read_stories
from fairseq_stylevsg.vocabulary import Words

TOKENISED = ["[male] and i went to location location .", "we did n't stay .", "it rained !", "oh , well", "the end ."]
CLEAN = ("[male] and I went to [location].", "We didn't stay.", "It rained!", "Oh, well.", "The end.")
IDS = ("11", "12", "13", "14", "15")


def test_the_three_layouts_give_the_same_story(tmp_path):
    toy.write_records(tmp_path / "ours.jsonl", [{"story_id": 0, "photo_ids": IDS, "sentences": TOKENISED}])
    parts = [
        [{"story_id": "0", "photo_flickr_id": IDS[n], "worker_arranged_photo_order": n, "text": TOKENISED[n]}]
        for n in (3, 0, 4, 2, 1)
    ]
    (tmp_path / "vist.json").write_text(json.dumps({"images": [], "annotations": parts}, indent=1))
    for name, text in {
        "raw/texts.test": " ".join(TOKENISED),
        "processed/test.tgt.sen.pos": " ".join(str(n) for n, s in enumerate(TOKENISED, 1) for _ in s.split()),
        "processed/img_seq.test": " ".join(IDS),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    for name in ("ours.jsonl", "vist.json", "raw/texts.test"):
        assert normalise(read_story_file(tmp_path / name)) == [Story("0", photo_ids=IDS, sentences=CLEAN)]
    (tmp_path / "processed/img_seq.test").write_text("1 2 3 4 5\n" * 2)
    with pytest.raises(InputError, match=r"img_seq\.test has 2 lines but .* has 1"):
        read_story_file(tmp_path / "raw/texts.test")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("layout", ["{0}\r\n\r\n{0}", "[{0},\n{0}]\n"])
def test_records_read_the_same_however_they_were_saved(tmp_path, encoding, layout):
    record = json.dumps(
        {"story_id": 7, "album_id": None, "text": "Zoë’s café", "mood": 1}, ensure_ascii=False, indent=1
    )
    (tmp_path / "s.jsonl").write_bytes(layout.format(record).encode(encoding))
    expected = {"story_id": "7", "text": "Zoë’s café", "mood": 1}
    assert [story.to_json() for story in read_stories(tmp_path / "s.jsonl")] == [expected] * 2


@pytest.mark.parametrize(
    ("line", "cause"), [('{"a": }', "not valid JSON"), ('{"photos": "a.jpg"}', "`photos` must be a list")]
)
def test_a_bad_record_is_named_by_its_line(tmp_path, line, cause):
    (tmp_path / "s.jsonl").write_text(f"{{}}\n\n{line}\n")
    with pytest.raises(InputError, match=rf"s\.jsonl, line 3: {cause}"):
        read_stories(tmp_path / "s.jsonl")


def test_the_dataset_is_fairseqs_format_with_a_manifest(data_bin):
    data = DataBin(data_bin)
    assert (data.manifest["format"], data.styles) == (1, ["factual", "fairy", "humor"])
    assert data.manifest["counts"]["test"] == {"factual": {"stories": 21, "mined": 0}}
    words, tokens = (
        Words(Dictionary.load(str(data_bin / "dict.txt")).symbols),
        MMapIndexedDataset(str(data_bin / "train.humor")),
    )
    sentences = [sentence.lower() for story in data.stories("train", "humor") for sentence in story.sentences]
    assert [words.decode(tokens[n].tolist()) for n in range(len(tokens))] == sentences
    assert (data_bin / "mining.html").read_text().count("<img") == 48


def test_held_out_photos_stay_out_of_the_pool(data_bin):
    data = DataBin(data_bin)
    assert data.manifest["skipped"]["pool photo: belongs to a held-out story"] == 8
    held_out = {row for split in ("valid", "test") for row in data.corpus(split, "factual").sentences["photo"].flat}
    assert len(held_out) == 8
    assert not held_out & set(data.corpus("train", "fairy").sentences["photo"].flat)


def prepare(world, out, *flags, train=None):
    return main(
        [
            "prepare",
            f"--photos={world / 'photos'}",
            f"--stories=train={train or world / 'train.jsonl'}",
            f"--out={out}",
            *flags,
        ]
    )


@pytest.fixture
def photoless(world, tmp_path):
    """Three stories: one without its photos, one with all, and one of four sentences."""
    stories = [story.to_json() for story in read_stories(world / "test.jsonl")[:3]]
    stories[0]["photo_ids"] = IDS
    stories[2]["sentences"] = stories[2]["sentences"][:4]
    return toy.write_records(tmp_path / "photoless.jsonl", stories)


def test_missing_photos_are_mined_only_on_request_and_never_for_test(world, photoless, tmp_path):
    def counts(split, *flags):
        files = [] if split == "train" else [f"--stories={split}={photoless}"]
        assert prepare(world, tmp_path / "out", *files, *flags, train=photoless if split == "train" else None) == 0
        return list(DataBin(tmp_path / "out").manifest["counts"][split]["factual"].values())

    assert counts("train") == [1, 0]
    skipped = [json.loads(line) for line in (tmp_path / "out/skipped.jsonl").read_text().splitlines()]
    named = {entry["name"].split(": ")[-1]: entry["reason"] for entry in skipped if entry["kind"] == "story"}
    assert named == {"test-0": "a photo is missing or unreadable", "test-2": "not five sentences"}
    assert counts("train", "--mine-missing") == [2, 1]
    assert counts("test", "--mine-missing") == [1, 0]


def test_mined_validation_stories_are_never_generated_from(world, transformer_checkpoint, tmp_path):
    valid = toy.write_records(tmp_path / "valid.jsonl", [{"sentences": ["We saw a red wall."] * 5}])
    assert prepare(world, tmp_path / "out", f"--stories=valid={valid}", "--mine-missing") == 0
    with pytest.raises(InputError, match="mined ones serve for the loss only"):
        toy.generate(tmp_path / "out", transformer_checkpoint, "--gen-subset valid --target-style fairy")


@pytest.mark.parametrize("shared", ["sentences", "photo_ids"])
def test_a_training_story_that_shares_text_or_photos_with_a_held_out_one_is_dropped(world, tmp_path, shared):
    first, held_out = (read_stories(world / f"{split}.jsonl")[0].to_json() for split in ("train", "valid"))
    held_out[shared] = first[shared] if shared == "sentences" else first[shared][:1] * 5
    valid = toy.write_records(tmp_path / "valid.jsonl", [held_out])
    assert prepare(world, tmp_path / "out", f"--stories=valid={valid}") == 0
    assert "train-0" not in [story.story_id for story in DataBin(tmp_path / "out").stories("train", "factual")]


def test_nothing_but_an_earlier_dataset_is_replaced(world, data_bin, tmp_path, monkeypatch, capsys):
    out = shutil.copytree(data_bin, tmp_path / "out")
    monkeypatch.setattr(preparation, "binarize", lambda *_: (_ for _ in ()).throw(OSError("No space left on device")))
    assert prepare(world, out) == 1
    assert DataBin(out).styles == ["factual", "fairy", "humor"]
    (out / "notes.txt").write_text("mine")
    assert prepare(world, out) == 1
    assert "holds notes.txt, which `prepare` did not make" in capsys.readouterr().err


def test_features_of_another_encoder_are_refused_by_name(data_bin, transformer_checkpoint, tmp_path):
    other = shutil.copytree(data_bin, tmp_path / "other")
    (other / "manifest.json").write_text(json.dumps(DataBin(data_bin).manifest | {"encoder": "hf-hub:other/clip"}))
    with pytest.raises(InputError, match="features of hf-hub:timm/.* has hf-hub:other/clip"):
        toy.generate(other, transformer_checkpoint, "--target-style fairy")
