"""Reading photos, CLIP's features and their cache, and mining."""

import os
from pathlib import Path

import numpy as np
import open_clip
import pytest
import skimage
import torch
import torch.nn.functional as F
from PIL import Image

from fairseq_stylevsg.corpus import mining
from fairseq_stylevsg.corpus.parsing import parse
from fairseq_stylevsg.encoders.album import in_order, sequence_from_folder, varied
from fairseq_stylevsg.encoders.cache import FeatureCache
from fairseq_stylevsg.encoders.clip import DEFAULT_ENCODER, load_clip
from fairseq_stylevsg.encoders.photos import open_photo
from fairseq_stylevsg.hub import model_file

SAMPLES = Path(skimage.__path__[0]) / "data"
PHOTOS = [SAMPLES / name for name in ("coffee.png", "chelsea.png", "astronaut.png", "rocket.jpg")]
SENTENCES = [
    "The cat stared at me.",
    "A rocket stood by the tall towers at dusk.",
    "Run away!",
    "She wore a space suit.",
]


@pytest.fixture(scope="module")
def clip():
    return load_clip(precision="fp32")


@pytest.fixture(scope="module")
def plain():
    """open_clip as its README uses it."""
    model, transform = open_clip.create_model_from_pretrained(DEFAULT_ENCODER)
    tokenizer = open_clip.get_tokenizer("ViT-B-32")
    with torch.no_grad():
        photos = F.normalize(model.encode_image(torch.stack([transform(Image.open(path)) for path in PHOTOS])))
    return photos, torch.no_grad()(lambda texts: F.normalize(model.encode_text(tokenizer(texts))))


@pytest.mark.parametrize(("precision", "least"), [("fp32", 0.99999), ("bf16", 0.998)])
def test_features_equal_plain_open_clips(plain, precision, least):
    clip = load_clip(precision=precision)
    assert (clip.embed_texts(SENTENCES) * plain[1](SENTENCES)).sum(1).min() > least
    assert (clip.embed_photos(PHOTOS) * plain[0]).sum(1).min() > 0.99


def test_weights_given_by_path_equal_those_given_by_name():
    folder = model_file(DEFAULT_ENCODER.removeprefix("hf-hub:"), "open_clip_config.json").parent
    assert torch.equal(load_clip(f"local-dir:{folder}").embed_photos(PHOTOS[:1]), load_clip().embed_photos(PHOTOS[:1]))


def test_fast_mining_equals_a_literal_eq_2(clip, plain, monkeypatch):
    monkeypatch.setattr(mining, "BLOCK", 3)
    pool, parses = F.normalize(torch.cat([plain[0], plain[0].mean(0) + 0.02 * torch.randn(40, 512)])), parse(SENTENCES)
    assert [len(found.chunks) for found in parses] == [2, 3, 0, 2]
    literal = plain[1](SENTENCES) @ pool.T
    for row, found in zip(literal, parses):
        for chunk in found.chunks:
            row += (plain[1]([f"a photo of {chunk}"]) @ pool.T)[0] / len(found.chunks)
    cache = FeatureCache(clip)
    queries = mining.queries(cache.texts(SENTENCES), parses, cache)
    np.testing.assert_allclose(queries @ pool.numpy().T, literal, atol=1e-3)
    assert mining.nearest_photos(queries, pool.numpy(), correct_hubs=False).tolist() == literal.argmax(1).tolist()


def test_blocked_hub_correction_equals_csls(monkeypatch):
    monkeypatch.setattr(mining, "BLOCK", 7)
    torch.manual_seed(0)
    queries, pool = torch.randn(60, 8) + 1, torch.randn(30, 8)
    scores = queries @ pool.T
    csls = 2 * scores - scores.topk(10, dim=0).values.mean(0)
    assert mining.nearest_photos(queries.numpy(), pool.numpy()).tolist() == csls.argmax(1).tolist()
    assert len(csls.argmax(1).unique()) > len(scores.argmax(1).unique())


def test_overlong_text_is_cut_and_reported(clip, caplog):
    features = clip.embed_texts([" ".join(map(str, range(10, 50))), "word " * 300, ""])
    assert features.isfinite().all()
    assert "2 of 3 texts were cut" in caplog.text


def test_the_cache_goes_by_content_and_outlives_its_process(clip, tmp_path, monkeypatch):
    (tmp_path / "copy.png").write_bytes(PHOTOS[0].read_bytes())
    cache = FeatureCache(clip)
    photo, text = cache.features(cache.add_photos(PHOTOS[:1])[0].values()), cache.texts(["A cup."])
    for method in ("embed_texts", "embed_crops"):
        monkeypatch.setattr(clip, method, None)
    again = FeatureCache(clip)
    assert (again.features(again.add_photos([tmp_path / "copy.png"])[0].values()) == photo).all()
    assert (again.texts(["A cup."]) == text).all()


def test_bad_photos_are_named_with_reasons_and_get_no_feature(clip, tmp_path):
    jpeg = PHOTOS[3].read_bytes()
    for name, content in {"empty": b"", "half": jpeg[: len(jpeg) // 2], "page": b"<html>gone</html>"}.items():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    bad = [tmp_path / f"{name}.jpg" for name in ("empty", "half", "page", "absent")]
    keys, faults = FeatureCache(clip).add_photos([*bad, *PHOTOS])
    assert list(keys) == PHOTOS
    for path, reason in zip(bad, ("empty", "truncated", "unknown format", "no such file")):
        assert str(path) in faults[path]
        assert reason in faults[path].removeprefix(str(path))


@pytest.mark.parametrize(
    "form", ["RGBA.png", "P.png", "CMYK.jpg", "RGB.webp", "RGB.tiff", "RGB.heic", "RGB.avif", "turned"]
)
def test_every_form_of_a_photo_looks_the_same(form, tmp_path):
    image = Image.open(PHOTOS[1])
    if form == "turned":
        exif, path = Image.Exif(), tmp_path / "turned.jpg"
        exif[0x0112] = 6
        image.rotate(90, expand=True).save(path, exif=exif)
    else:
        image.convert(form.split(".")[0]).save(path := tmp_path / form)
    assert np.abs(np.asarray(open_photo(path, 300), float) - np.asarray(image)).mean() < (20 if form == "P.png" else 5)


def test_transparency_is_white_and_16_bit_grey_is_scaled(clip, tmp_path):
    assert open_photo(Image.new("RGBA", (1, 1), (255, 0, 0, 0)), 224).getpixel((0, 0)) == (255, 255, 255)
    Image.fromarray(np.full((1, 1), 0x4000, np.uint16)).save(tmp_path / "grey.png")
    assert open_photo(tmp_path / "grey.png", 224).getpixel((0, 0)) == (64, 64, 64)
    assert clip.embed_photos([tmp_path / "grey.png"]).isfinite().all()


def write_dated(path, hour=None):
    exif = Image.Exif()
    if hour is not None:
        exif.get_ifd(0x8769)[0x9003] = f"2020:05:01 {hour:02}:00:00"
    Image.new("RGB", (8, 8)).save(path, exif=exif)
    os.utime(path, (0, 0))
    return path


def test_a_folder_is_ordered_by_time_taken_or_else_by_natural_name(clip, tmp_path):
    for name in ("IMG 10.JPG", "IMG 2.jpg", "img 1.jpeg"):
        write_dated(tmp_path / name)
    for stray in (".DS_Store", "._IMG 2.jpg", "clip.mov", "broken.jpg"):
        (tmp_path / stray).write_text("x")
    assert [path.name for path in sequence_from_folder(tmp_path, clip)] == ["img 1.jpeg", "IMG 2.jpg", "IMG 10.JPG"]
    paths = [write_dated(tmp_path / f"{n}.jpg", hour) for n, hour in enumerate([15, None, 9, 12])]
    assert [path.stem for path in in_order(paths)] == ["2", "3", "0", "1"]


def test_picking_skips_near_duplicates_and_keeps_the_order():
    torch.manual_seed(0)
    scenes = F.normalize(torch.randn(6, 64))
    shots = [0] * 20 + [1, 2, 2, 3, 4, 4, 5]
    chosen = varied(F.normalize(scenes[shots] + 0.005 * torch.randn(len(shots), 64)), 5)
    assert chosen == sorted(chosen)
    assert len({shots[n] for n in chosen}) == 5
