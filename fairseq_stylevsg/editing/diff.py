"""A word-level diff, marked as `git diff --word-diff` marks it."""

import re
from difflib import SequenceMatcher


def word_diff(before: str, after: str) -> str:
    """Control characters are shown as spaces, so that a story cannot send commands to a terminal."""
    old, new = (re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split() for text in (before, after))
    parts = []
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        cut, added = " ".join(old[old_start:old_end]), " ".join(new[new_start:new_end])
        parts.append(cut if kind == "equal" else (cut and f"[-{cut}-]") + (added and f"{{+{added}+}}"))
    return " ".join(parts)
