"""Stories and their photos as one self-contained page."""

from collections.abc import Sequence
from html import escape

from fairseq_stylevsg.encoders.photos import Photo
from fairseq_stylevsg.pages import image_tag, page
from fairseq_stylevsg.records import Story

SIDE = 1200
_STYLE = """body { max-width: 46rem; } img { max-height: 70vh; box-shadow: 0 2px 12px #0003; }
figure { margin: 2.5rem 0; } figcaption p { font-size: 1.35rem; line-height: 1.5; text-align: center; margin: 1rem; }
small { display: block; font: .7rem sans-serif; letter-spacing: .1em; text-transform: uppercase; color: #85775f; }"""


def picture_book(albums: Sequence[tuple[Sequence[Photo], Sequence[Story]]], title: str = "") -> str:
    """Each album is its photos and their story in one style or several."""
    parts = []
    for photos, stories in albums:
        if len(albums) > 1:
            parts.append(f"<h2>{escape(stories[0].story_id)}</h2>")
        for n, photo in enumerate(photos):
            labels = [f"<small>{escape(story.style or '')}</small>" if len(stories) > 1 else "" for story in stories]
            lines = "".join(f"<p>{label}{escape(story.sentences[n])}</p>" for label, story in zip(labels, stories))
            parts.append(f"<figure>{image_tag(photo, SIDE)}<figcaption>{lines}</figcaption></figure>")
    return page(title[:1].upper() + title[1:] or "Our story", parts, _STYLE)
