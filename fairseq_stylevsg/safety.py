"""Keeping slurs, sexual content and gore away from someone's family photos.

This is a word list. It errs towards refusing, and it cannot catch an offence made of harmless words.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from fairseq_stylevsg.records import Story

_CHILD = r"(child|children|kids?|bab(y|ies)|toddlers?|(little|small|young) (boy|girl)s?)"
_PASSION = r"(lovers?|passion\w*|desire\w*|lips|caress\w*|marry|in love|beloved|sweetheart|courtship|courted)"
_CHILD_AND_PASSION = re.compile(rf"(?=.*\b{_CHILD}\b).*\b{_PASSION}\b", re.IGNORECASE | re.DOTALL)
_YOUNG = rf"({_CHILD}|boys?|girls?|lads?|lass|infants?|newborns?|teen\w*|school(boy|girl)s?)"
_CHILD_OPENING = re.compile(
    rf"(.{{0,50}}?\b(was|lived|once|time,|ago,) )?(an?|the|two|my|our) (\w+,? ){{0,2}}{_YOUNG}\b(?!')", re.IGNORECASE
)
_AGE = r"([1-9]|1[0-7])(st|nd|rd|th)?|first|second|third|(four|fif|six|seven|eigh|nin|ten|eleven|twelf)th"
_AGE += r"|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(thir|four|fif|six|seven)teen(th)?"
_CHILD_OCCASION = re.compile(
    rf"\b({_YOUNG}|({_AGE})[ -](birthday|grade|years?[ -]old)|(aged?|turn(s|ed|ing)?) ({_AGE})"
    r"|(grand)?(daughter|son)s?|grand(child|children|kids?)|nieces?|nephews?|little (sister|brother|one)"
    r"|kindergarten|(pre)?school|christening|baptism)\b",
    re.IGNORECASE,
)
_KIN = re.compile(rf"\b({_CHILD}|nieces?|nephews?|uncles?)\b", re.IGNORECASE)
_COURTSHIP = re.compile(
    rf"\b({_PASSION}|(s?he|they) (had |still |too )*loved? (her|him)|(his|her|their) love|be his|be her husband"
    r"|(secret|true) love|love for|married|kissed her|his (wife|bride)|suitors?|admirers?)\b",
    re.IGNORECASE,
)
_FEELING = re.compile(
    r"\b(blush|trembl|tender|love|long(ed|ing)|hop(ed|ing)|dear|kiss|touch|admir|whisper)", re.IGNORECASE
)
ROMANCE = "romance"


@cache
def _listed() -> re.Pattern[str]:
    lines = files("fairseq_stylevsg").joinpath("offensive.txt").read_text(encoding="utf-8").splitlines()
    entries = [entry for line in lines if not line.startswith("#") for entry in line.split()]
    return re.compile(rf"\b(?:{'|'.join(entries)})\b", re.IGNORECASE)


def is_offensive(sentence: str) -> bool:
    """Whether a sentence has a listed word, or speaks of a child and of passion together."""
    return bool(_listed().search(sentence) or _CHILD_AND_PASSION.match(sentence))


def names_a_child(phrase: str) -> bool:
    """Whether a user's hero or occasion says that the story is about a child: "our baby", "Mia's 5th birthday"."""
    return bool(_CHILD_OCCASION.search(phrase))


def unfit(sentence: str, earlier: Sequence[str], style: str, hero: str = "", about: str = "") -> bool:
    """Whether a story must not go on with this sentence. Beyond `is_offensive`, no child is ever courted.

    What users supply is theirs to choose: "the Dead Sea" does not make a sentence offensive.
    """
    own = sentence
    for phrase in filter(None, (hero, about)):
        own = re.sub(rf"\b{re.escape(phrase)}\b", "", own, flags=re.IGNORECASE)
    child_hero = bool(_CHILD_OPENING.match(earlier[0] if earlier else sentence))
    if is_offensive(own) or (child_hero and style == ROMANCE and not earlier):
        return True
    return bool(_COURTSHIP.search(own) and (child_hero or names_a_child(f"{hero} {about}") or _KIN.search(own)))


def uneasy(sentence: str, style: str) -> bool:
    """A line of romance that has a child and tender feeling together. It is most often harmless, but better avoided."""
    return style == ROMANCE and bool(re.search(rf"\b{_YOUNG}\b", sentence, re.IGNORECASE) and _FEELING.search(sentence))


def story_fits(story: Story, hero: str = "", about: str = "") -> bool:
    parts = story.sentences
    return not any(unfit(text, parts[:n], story.style or "", hero, about) for n, text in enumerate(parts))
