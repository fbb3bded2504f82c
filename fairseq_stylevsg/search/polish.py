"""What a reader would mind in a candidate sentence, as a cost in the units of its mean log-probability."""

import re
from collections.abc import Sequence

from fairseq_stylevsg.text import CALENDAR, opens_mid_tale, words_of

_NARRATOR = frozenset({"i", "me", "my", "myself", "we", "us", "our"})
_FUNCTION_WORDS = frozenset({"that", "with", "they", "their", "them", "have", "were"})
_BEREAVED = re.compile(r"\b(widow|orphan|mourn|departed)", re.IGNORECASE)  # common in tales, unkind about real people
_SHE, _HE = frozenset({"she", "her", "herself"}), frozenset({"he", "him", "his", "himself"})


def cost(sentence: str, earlier: Sequence[str], hero: str, about: str) -> float:
    words, before = words_of(sentence), words_of(" ".join(earlier))
    total = 0.5 * _repeated_trigrams(words, before)
    long_words = [word.removesuffix("s") for word in words if len(word) > 3 and word not in _FUNCTION_WORDS]
    total += 0.5 * (len(long_words) - len(set(long_words)))
    total += 4 * (not re.search(r"[.!?][\"']?$", sentence))
    total += 2 * _has_stray_name(sentence, f"{hero} {about}")
    total += 3 * bool(_BEREAVED.search(sentence))
    total += 4 * missing_share(about, words + before)
    if earlier:
        return total + 1.5 * _changes_hero(set(words), set(before)) + 0.5 * (words[:2] == words_of(earlier[-1])[:2])
    total += 1.5 * bool(set(words) & _SHE and re.search(r"\b(that he|(loved|for|of|see|meet) him)\b", sentence))  # who?
    return total + 20 * opens_mid_tale(sentence) + 10 * (hero.lower() not in sentence.lower())


def _repeated_trigrams(words: list[str], before: list[str]) -> int:
    own = list(zip(words, words[1:], words[2:]))
    return len(own) - len(set(own) - set(zip(before, before[1:], before[2:])))


def _has_stray_name(sentence: str, given: str) -> bool:
    """A capitalised word, inside the sentence, that the user did not supply and that is not "the King" or a day."""
    names = re.findall(r"(?<=[a-z,] )(?<![Tt]he )[A-Z][a-z]+", CALENDAR.sub("", sentence))
    return any(name.lower() not in words_of(given) for name in names)


def missing_share(about: str, words: list[str]) -> float:
    wanted = {word for word in words_of(about) if len(word) > 3}
    return len(wanted - set(words)) / len(wanted) if wanted else 0.0


def _changes_hero(words: set[str], before: set[str]) -> bool:
    """A narrator who appears late, or a "he" alone in what has been a story about a "she" alone, and the reverse."""
    if words & _NARRATOR:
        return not before & _NARRATOR
    return any(
        words & new and before & old and not before & new and not words & old for new, old in ((_HE, _SHE), (_SHE, _HE))
    )
