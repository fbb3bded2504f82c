"""Reading text, listing folders and writing files whole."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from fairseq_stylevsg.errors import InputError


def read_text(path: Path, max_megabytes: int = 1000) -> str:
    """A text file's content, with Unix line ends."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > max_megabytes * 2**20:
        raise InputError(f"{path}: larger than the limit of {max_megabytes} MB; split it")
    text = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: not a text file; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", str(text))


def natural_key(path: Path) -> list[int | str]:
    """Sorts `2.jpg` before `10.jpg`, whatever the case."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", str(path).lower()))]


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with these endings in and below a folder, in natural order, without hidden ones."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [n for n in folders if not n.startswith(".") and os.path.realpath(Path(parent, n)) not in seen]
        found += [Path(parent, n) for n in names if not n.startswith(".") and Path(n).suffix.lower() in suffixes]
    return sorted(sorted(found), key=natural_key)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes `path`'s place on success, so a half-written file never bears its name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    """Where features and parses are kept between runs. Deleting it costs only time."""
    return Path(os.environ.get("STYLEVSG_CACHE") or Path.home() / ".cache" / "stylevsg")
