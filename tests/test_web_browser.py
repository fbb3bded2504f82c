"""`stylevsg serve` as a person uses it, in Chromium."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from fairseq_stylevsg.editing.edits import read_edits
from fairseq_stylevsg.ratings import FORMS, read_ratings

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
MARKUP = "<img src=x onerror=alert(1)> & <b>Zoë"
PATIENCE = 180_000  # milliseconds


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert path, f"none of {', '.join(BROWSERS)} is on PATH; run examples/setup.sh --all"
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:  # it turns off background networking, updates and sync by itself
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE)
        page, faults, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else faults.append(dialog))
        page.on("request", lambda request: addresses.append(request.url))
        yield page
        assert not faults
        assert all(re.match(r"data:|(blob:)?http://127\.0\.0\.1:", address) for address in addresses)


@contextmanager
def served(*flags):
    """Yields the page's address. The server is killed, not asked to stop."""
    command = [sys.executable, "-m", "fairseq_stylevsg.cli", "serve", "--port=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline())
            assert address, "the server did not start on loopback"
            yield address[0]
        finally:
            server.kill()


def press(page, name, place=0):
    page.get_by_role("button", name=name).nth(place).click()
    expect(page.locator("#notices .busy")).to_have_count(0)


def sentences(page):
    return [box.input_value() for box in page.locator("#cards textarea").all()]


def start_rating(page, name):
    page.get_by_label("Your name").fill(name)
    press(page, "Start rating")


def score(page, form, value):
    for statement in FORMS[form].aspects.values():
        page.get_by_role("group", name=statement).get_by_label(str(value)).check()
    press(page, "Save and go on")


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_tell_edit_and_rate(page, world, transformer_checkpoint, tmp_path):
    def file(name, content):
        return {"name": name, "mimeType": "image/png", "buffer": content}

    red, green, blue = ((world / "photos" / f"{c}-test-0.png").read_bytes() for c in ("red", "green", "blue"))
    files = [file("red.png", red), file("notes.png", b"text"), file(f"{MARKUP}.png", green), file("blue.png", blue)]
    with served(f"--model={transformer_checkpoint}", f"--folder={tmp_path}") as address:
        page.goto(address)
        page.locator("#files").set_input_files(files)
        expect(page.locator(".card")).to_have_count(3)
        expect(page.locator("#notices")).to_have_text("notes.png: not a photo (unknown format).")
        page.locator(".card img").nth(2).drag_to(page.locator(".card").nth(0))
        press(page, "Move later", 1)
        expect(page.locator(".name")).to_have_text(["1. blue.png", f"2. {MARKUP}.png", "3. red.png"])

        expect(page.get_by_label("Style strength: 1")).to_have_value("1")
        page.get_by_label("compare all").check()
        press(page, "Tell the story")
        expect(page.locator(".card").first.locator(".style")).to_have_text(["factual", "fairy", "humor"])
        page.get_by_role("radio", name="fairy").check()
        press(page, "Tell it again")
        told = sentences(page)
        assert len(told) == 3 and re.search("carpet|king|queen", " ".join(told))  # the page draws its own seeds

        page.get_by_label("Sentence 2").fill("Mine.")
        press(page, "Another version", 1)
        assert sentences(page)[::2] == told[::2] and sentences(page)[1] not in ("", "Mine.")
        press(page, "Undo")
        assert sentences(page) == [told[0], "Mine.", told[2]]
        press(page, "Save my edits")
        page.get_by_label("Sentence 2").fill(MARKUP)
        page.reload()
        press(page, "Save my edits")
        with page.expect_download() as download:
            press(page, "Download the picture book")
        book = download.value.path().read_text(encoding="utf-8")
        assert book.count("<img") == 3 and "&lt;b&gt;Zoë" in book
        assert fits_a_phone(page)

        page.get_by_role("link", name="Rate").click()
        start_rating(page, MARKUP)
        for _ in range(2):
            score(page, "stylevsg", 3 if MARKUP in page.locator("#story").inner_text() else 1)
        expect(page.get_by_text("You have rated every story")).to_be_visible()

    (edit,) = read_edits(tmp_path / "edits" / "train.jsonl")
    assert (edit.before, edit.after) == (tuple(told), (told[0], MARKUP, told[2]))
    ratings = read_ratings(tmp_path / "ratings.jsonl")
    assert {(r.story_id, r.rater) for r in ratings} == {(edit.story.story_id, MARKUP.lower())}
    assert {r.system: r.total for r in ratings} == {"original": 3, "edited": 9}


def test_a_rater_goes_back_and_resumes_after_a_kill(page, world, tmp_path):
    flags = [f"--rate={name}={world / 'valid.jsonl'}" for name in ("alpha", "beta")]
    flags += [f"--photos={world / 'photos'}", f"--folder={tmp_path}", "--form=post-edit", "--sample=2"]
    with served(*flags) as address:
        page.goto(address)
        start_rating(page, "Ann")
        expect(page.locator("#strip img")).to_have_count(5)
        assert fits_a_phone(page)
        score(page, "post-edit", 1)
        press(page, "Back")
        expect(page.locator("#scores :checked")).to_have_count(6)
        score(page, "post-edit", 5)
        waiting = page.locator("#story").inner_text()
    score(page, "post-edit", 2)
    expect(page.locator("#notices")).to_contain_text("No answer")
    with served(*flags) as address:
        page.goto(address)
        start_rating(page, "ann")
        expect(page.locator("#progress")).to_have_text("ann: story 2 of 4")
        expect(page.locator("#story")).to_have_text(waiting)
    first, second = read_ratings(tmp_path / "ratings.jsonl")
    assert (first.system, first.story_id, first.total, second.total) == (second.system, second.story_id, 6, 30)
