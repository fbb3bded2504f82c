"""What keeping the plot means: a revision may add, drop and move plain words, but no others."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Any

# Words that name no particular thing or event. Negations and numbers are not among them.
PLAIN = frozenset(
    """a an the this that these those some any each every all both such other others another own same one ones
    i me my mine we us our ours you your he him his she her hers it its they them their theirs myself ourselves himself
    herself itself themselves who whom whose which what where when how there here everyone everybody everything someone
    something people and but or so as because since while though although then also too even just still well
    finally first last next later afterward afterwards after before again today overall once during until
    at by for from in into of on onto to with about around along through over up down out off including like
    am is are was were be been being have has had having do does did done 's 're 'm 've 'd 'll will would could can ca
    get gets got getting go goes going went gone come came coming see saw seen seeing take takes took taken taking
    make made look looks looked looking seem seems seemed able end ended
    very really quite pretty extremely incredibly especially truly absolutely super much many more most lot lots
    ton tons plenty bunch several few whole entire together time day event experience thing things
    good great nice fun wonderful amazing awesome fantastic incredible lovely blast best
    enjoy enjoyed enjoying enjoyable happy glad""".split()  # noqa: SIM905
)
PRESENT = frozenset({"am", "is", "are", "has", "have", "do", "does", "'m", "'re", "'ve"})
PRONOUNS = ("i me my we us our", "you your", "he him his", "she her", "they them their")
PERSONS = {pronoun: person for person in PRONOUNS for pronoun in person.split()}
WORD = re.compile(r"\[\w+\]|\w+?(?=n't\b)|n't\b|(?<=\w)'\w+|\w+|[^\x00-\x7f“”‘’—–…]")


@cache
def _stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    return PorterStemmer()


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    return "not" if word == "n't" else _stemmer().stem(word)


def _words(sentences: Sequence[str]) -> list[str]:
    return WORD.findall(" ".join(sentences).lower().replace("’", "'"))


def plot_words(sentences: Sequence[str]) -> dict[str, str]:
    """The words that are not plain, in order, by their stems."""
    return {_stem(word): word for word in _words(sentences) if word not in PLAIN}


def missing_from(these: Sequence[str], those: Sequence[str]) -> list[str]:
    """The plot words of `those` that `these` lack."""
    present = plot_words(these)
    return [word for stem, word in plot_words(those).items() if stem not in present]


def keeps_plot(before: Sequence[str], after: Sequence[str], aligned: bool) -> bool:
    """With `aligned`, each plot word must also first appear in the same sentence, which belongs to the same photo."""
    if not aligned:
        return plot_words(before).keys() == plot_words(after).keys()
    return len(before) == len(after) and all(
        keeps_plot(before[: n + 1], after[: n + 1], False) for n in range(len(after))
    )


def keeps_tense(before: Sequence[str], after: Sequence[str]) -> bool:
    """A cheap way to vary a story is to put half of it in the present."""
    return PRESENT.intersection(_words(after)) <= set(_words(before))


def keeps_people(before: Sequence[str], after: Sequence[str]) -> bool:
    """Another cheap way is to turn one "he" into "she" or "we"."""
    old, new = _words(before), _words(after)
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        cut, added = ({*map(PERSONS.get, part)} - {None} for part in (old[old_start:old_end], new[new_start:new_end]))
        if cut - added and added - cut:
            return False
    return True
