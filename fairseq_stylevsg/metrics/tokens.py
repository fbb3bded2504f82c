"""VIST's tokenisation: lower-cased Penn Treebank tokens. Text that is already in this form passes through."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

TYPOGRAPHY = {"’": "'", "‘": "'", "“": '"', "”": '"', "…": "...", "—": " -- ", "–": " - "}
ABBREVIATION = re.compile(r"(mrs?|ms|dr|st|jr|sr|vs|prof|[a-hj-z]|([a-z]\.)+[a-z])\.", re.IGNORECASE)
MARK = re.compile(r"(\[[A-Za-z]+\]|\.\.\.|--|``|''|[?!;@#$%&()\[\]{}<>|]|[,:](?!\d))")
CLITIC = re.compile(
    r"(.*[^'])(n't|'s|'m|'d|'ll|'re|'ve|')|(can)(not)|(gon|wan)(na)|(got)(ta)|(gim|lem)(me)", re.IGNORECASE
)


def tokenise(text: str) -> list[str]:
    return " ".join(cased_tokens(text)).lower().split()


def cased_tokens(text: str) -> list[str]:
    """The tokens with their capitals. Any white space separates, and what is not ASCII is dropped."""
    text = " ".join(text.split())
    if not text.isascii():
        text = text.translate(str.maketrans(TYPOGRAPHY)).encode("ascii", "ignore").decode()
    text = re.sub(r"[\x00-\x1f\x7f]", "", text).replace("n 't", "n't")  # Moses writes "can 't"
    return [token for chunk in _direct_quotes(text).split() for token in _split(chunk)]


def _direct_quotes(text: str) -> str:
    """Turns each " into `` or '', by the side that touches a word, or else by taking turns."""
    is_open = False

    def direct(match: re.Match[str]) -> str:
        nonlocal is_open
        before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        free_before, free_after = before in " ([", after in " "
        is_open = not is_open if free_before and free_after else free_before
        return " `` " if is_open else " '' "

    return re.sub('"', direct, text)


@lru_cache(maxsize=100_000)
def _split(chunk: str) -> tuple[str, ...]:
    parts = MARK.split(chunk)  # words at even places, marks at odd ones
    return tuple(token for n, part in enumerate(parts) if part for token in ([part] if n % 2 else _split_word(part)))


def _split_word(word: str) -> list[str]:
    endings: list[str] = []
    while True:
        if re.search(r"[^.]\.$", word) and not ABBREVIATION.fullmatch(word):
            word, ending = word[:-1], "."
        elif match := CLITIC.fullmatch(word):
            word, ending = filter(None, match.groups())
        else:
            return [word, *reversed(endings)]
        endings.append(ending)


def only_words(tokens: Sequence[str]) -> list[str]:
    return [token for token in tokens if token[-1].isalnum() or token[0].isalnum() or len(token) > 3]


def ngrams(tokens: Sequence[str], order: int) -> Iterator[tuple[str, ...]]:
    return zip(*(tokens[n:] for n in range(order)))


def split_sentences(text: str) -> list[str]:
    """Sentences of a story that came as one text, cased or tokenised."""
    sentences: list[list[str]] = [[]]
    ended = False
    for chunk in text.split():
        if ended and (chunk == "``" or re.search(r"\w", chunk)):
            sentences.append([])
            ended = False
        sentences[-1].append(chunk)
        if re.search(r"[.!?][\"'”’)]*$", chunk) and not ABBREVIATION.fullmatch(chunk.lstrip('"“(')):
            ended = not chunk.endswith("...")
    return [" ".join(sentence) for sentence in sentences if sentence]
