"""Self-contained HTML pages of sentences beside their photos."""

import base64
import io
from collections.abc import Iterable
from html import escape

from fairseq_stylevsg.encoders.photos import Photo, open_photo

_FRAME = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ margin: 0 auto; padding: 1.5rem; background: #fbf7ef; color: #2b2620; font-family: Georgia, serif; }}
h1, h2 {{ font-weight: normal; text-align: center; }} figure {{ margin: 0; break-inside: avoid; }}
img {{ display: block; max-width: 100%; margin: 0 auto; border-radius: 6px; }}
{style}</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def page(title: str, body: Iterable[str], style: str) -> str:
    return _FRAME.format(title=escape(title), style=style, body="\n".join(body))


def as_jpeg(photo: Photo, side: int, quality: int = 90) -> bytes:
    """Upright and at most `side` large. It is encoded afresh, so no location or other metadata goes with it."""
    image, data = open_photo(photo, side), io.BytesIO()
    image.thumbnail((side, side))
    image.save(data, "JPEG", quality=quality)
    return data.getvalue()


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def image_tag(photo: Photo, side: int) -> str:
    return f'<img alt="" src="{data_url(as_jpeg(photo, side, quality=85))}">'
