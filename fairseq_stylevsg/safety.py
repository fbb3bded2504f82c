"""Keeping slurs, sexual content and gore away from someone's family photos.

This is a word list. It errs towards refusing, and it cannot catch an offence made of harmless words.
"""

import re
from functools import cache
from importlib.resources import files

_CHILD = r"(child|children|kids?|bab(y|ies)|toddlers?|(little|small|young) (boy|girl)s?)"
_PASSION = r"(lovers?|passion\w*|desire\w*|lips|caress\w*|marry|in love|beloved|sweetheart|courtship|courted)"
_CHILD_AND_PASSION = re.compile(rf"(?=.*\b{_CHILD}\b).*\b{_PASSION}\b", re.IGNORECASE | re.DOTALL)


@cache
def _listed() -> re.Pattern[str]:
    lines = files("fairseq_stylevsg").joinpath("offensive.txt").read_text(encoding="utf-8").splitlines()
    entries = [entry for line in lines if not line.startswith("#") for entry in line.split()]
    return re.compile(rf"\b(?:{'|'.join(entries)})\b", re.IGNORECASE)


def is_offensive(sentence: str) -> bool:
    """Whether a sentence has a listed word, or speaks of a child and of passion together."""
    return bool(_listed().search(sentence) or _CHILD_AND_PASSION.match(sentence))
