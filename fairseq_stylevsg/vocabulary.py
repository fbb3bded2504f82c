"""The two ways in which a model reads and writes text: Moses words, or a pretrained model's own pieces."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

from fairseq_stylevsg.text import PLACEHOLDER, detokenise


class Vocabulary(Protocol):
    symbols: list[str]
    eos: int  # closes a sentence

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        """Without `eos`."""

    def decode(self, tokens: Sequence[int]) -> str: ...

    def spellings(self) -> list[str]:
        """Each token as text, with a space before it if it starts a word. Empty for one that is never written."""


@cache
def _moses() -> Any:
    from sacremoses import MosesTokenizer

    return MosesTokenizer("en")


def moses_words(sentence: str) -> list[str]:
    """Lower-cased, with each placeholder as one word."""
    hidden = PLACEHOLDER.sub(lambda match: f"ZZ{match[0][1:-1]}", sentence.lower())
    words = _moses().tokenize(hidden.replace(". ", " . "), escape=False)
    return [f"[{word[2:]}]" if word.startswith("ZZ") else word for word in words]


class Words:
    """A fairseq dictionary's symbols, in its order: <s>, <pad>, </s>, <unk> and then the words."""

    eos, unk = 2, 3

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        self.numbers = {symbol: n for n, symbol in enumerate(symbols)}

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return [[self.numbers.get(word, self.unk) for word in moses_words(sentence)] for sentence in sentences]

    def decode(self, tokens: Sequence[int]) -> str:
        return detokenise(" ".join(self.symbols[token] for token in tokens if token != self.eos))

    def spellings(self) -> list[str]:
        return ["" if n <= self.unk or s.startswith("madeupword") else f" {s}" for n, s in enumerate(self.symbols)]


class Pieces:
    """A pretrained model's tokeniser. A sentence starts with a space, as in running text, and ends with its line."""

    def __init__(self, tokenizer_file: str) -> None:
        from tokenizers import Tokenizer

        self.tokenizer = Tokenizer.from_file(tokenizer_file)
        self.tokenizer.encode_special_tokens = True  # a user's "<|endoftext|>" is text like any other
        self.symbols = [self.tokenizer.id_to_token(n) or f"<{n}>" for n in range(self.tokenizer.get_vocab_size())]
        self.eos: int = self.tokenizer.encode("\n", add_special_tokens=False).ids[-1]

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return [self.tokenizer.encode(f" {text}".rstrip(), add_special_tokens=False).ids for text in sentences]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens)).strip()

    def spellings(self) -> list[str]:
        return self.tokenizer.decode_batch([[n] for n in range(len(self.symbols))])
