"""Opening a photo as a person sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from fairseq_stylevsg.errors import InputError

register_heif_opener()
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, 210_000_000)  # phones take 200 megapixels

Photo = Path | Image.Image
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".gif", ".webp", ".heic", ".heif", ".avif", ".tif", ".tiff", ".bmp"}
)
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "HEIF", "TIFF", "BMP")


@contextmanager
def _opened(photo: Photo) -> Iterator[Image.Image]:
    if isinstance(photo, Image.Image):
        yield photo
        return
    try:
        with Image.open(photo, formats=_FORMATS) as image:
            yield image
    except FileNotFoundError:
        raise InputError(f"{photo}: no such photo") from None
    except UnidentifiedImageError:
        raise InputError(
            f"{photo}: not a photo ({'empty' if not photo.stat().st_size else 'unknown format'})"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise InputError(f"{photo}: cannot read this photo ({error})") from None


def open_photo(photo: Photo, min_side: int) -> Image.Image:
    """Upright 8-bit RGB on white, without metadata. A JPEG is decoded no larger than `min_side` needs."""
    with _opened(photo) as image:
        if image is not photo:
            image.draft(None, (min_side, min_side))
            if image.format == "GIF":  # an animation often opens on a blank frame
                image.seek(getattr(image, "n_frames", 1) // 2)
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I"):  # converting 16-bit grey would clip it, not scale it
            upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        if upright.has_transparency_data:
            upright = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
        upright = upright.convert("RGB")
    upright.info = {}
    return upright


def time_taken(photo: Photo) -> datetime | None:
    """When the camera says that the photo was taken."""
    with _opened(photo) as image:
        stamp = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    try:
        return datetime.strptime(str(stamp)[:19], "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None


def check_photo(photo: Photo) -> None:
    """Raises InputError unless the whole photo can be decoded."""
    open_photo(photo, 1)
