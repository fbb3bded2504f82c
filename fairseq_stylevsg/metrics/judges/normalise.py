"""The one form in which judges see text, so that they cannot learn a corpus by its case, quotes or names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from fairseq_stylevsg.metrics.tokens import cased_tokens
from fairseq_stylevsg.records import Story
from fairseq_stylevsg.text import CALENDAR, PLACEHOLDER, detokenise

NAME = "X"  # the only capital in normalised text
BARE_PLACEHOLDERS = ("location", "organization")  # VIST writes these two without brackets
PAUSES = {".": ".", "...": ".", "!": "!", "?": "?", ",": ",", ";": ",", ":": ",", "--": ","}


def common_words(stories: Iterable[Story]) -> set[str]:
    """Words that are no names: those seen without a capital, or in three books (as "Sir" and "English" are)."""
    words, books = {"i"}, defaultdict(set)
    for story in stories:
        for token in cased_tokens(story.full_text):
            if token.islower():
                words.add(token)
            else:
                books[token.lower()].add(story.source)
    return words | {word for word, sources in books.items() if len(sources) >= 3}


def normalise(text: str, common: Collection[str]) -> str:
    """Lower-case words and plain punctuation. Placeholders and capitalised words outside `common` become `X`."""
    kept: list[str] = []
    for token in cased_tokens(text):
        word = token.lower()
        unknown = token[0].isupper() and word not in common and not CALENDAR.fullmatch(word)
        if unknown or word in BARE_PLACEHOLDERS or PLACEHOLDER.fullmatch(word):
            if kept[-1:] != [NAME]:
                kept.append(NAME)
        elif word in PAUSES or re.search(r"[a-z0-9]", word):
            kept.append(PAUSES.get(word, word))
    return detokenise(" ".join(kept))
