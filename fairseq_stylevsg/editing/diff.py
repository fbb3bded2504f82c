"""A word-level diff, marked as `git diff --word-diff` marks it."""

import re
from difflib import SequenceMatcher


def printable(text: str) -> str:
    """Control characters become spaces, so that a record cannot send commands to a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def word_diff(before: str, after: str) -> str:
    old, new = printable(before).split(), printable(after).split()
    parts = []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        cut, added = " ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])
        parts.append(cut if kind == "equal" else (cut and f"[-{cut}-]") + (added and f"{{+{added}+}}"))
    return " ".join(parts)
