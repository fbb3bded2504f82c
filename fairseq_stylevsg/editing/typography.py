"""Editors read ordinary cased text. A story that came in lower case or in tokens is given back that way."""

import re

from fairseq_stylevsg.editing.edits import Sentences
from fairseq_stylevsg.metrics.tokens import tokenise
from fairseq_stylevsg.text import capitalise, detokenise


def _is_tokenised(sentences: Sentences) -> bool:
    return " ".join(sentences).islower() and any(re.search(r" [.!?]$", sentence) for sentence in sentences)


def as_written(sentences: Sentences) -> Sentences:
    if not " ".join(sentences).islower():
        return sentences
    return tuple(capitalise(detokenise(sentence)) for sentence in sentences)


def in_form_of(original: Sentences, sentences: Sentences) -> Sentences:
    text = " ".join(original)
    if _is_tokenised(original) and text.isascii():
        return tuple(" ".join(tokenise(sentence)) for sentence in sentences)
    return tuple(sentence.lower() for sentence in sentences) if text.islower() else sentences
