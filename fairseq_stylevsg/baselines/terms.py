"""SemStyle's semantic terms: a sentence's nouns and verbs, in their order and in their dictionary forms."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from tqdm import tqdm

from fairseq_stylevsg.corpus.parsing import english
from fairseq_stylevsg.text import fill_names, words_of
from fairseq_stylevsg.vocabulary import Words

MAX_TERMS = 12
NO_TERM = 1  # <pad>


@cache
def _tagger() -> Any:
    import spacy

    return spacy.load(english().path, exclude=["parser", "ner", "senter"])


def extract_terms(sentences: Sequence[str]) -> list[str]:
    docs = _tagger().pipe(map(fill_names, sentences), batch_size=128)
    return [
        " ".join(token.lemma_.lower() for token in doc if token.pos_ in ("NOUN", "PROPN", "VERB") and token.is_alpha)
        for doc in tqdm(docs, "terms", len(sentences), unit=" sentences", disable=len(sentences) < 1000)
    ]


def term_tokens(terms: str, vocabulary: Words) -> list[int]:
    """The first MAX_TERMS that are in the vocabulary, each once."""
    return [vocabulary.numbers[term] for term in dict.fromkeys(words_of(terms)) if term in vocabulary.numbers][
        :MAX_TERMS
    ]
