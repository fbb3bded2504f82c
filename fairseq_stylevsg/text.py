"""English conventions that preparation, search and scoring share: placeholders, casing and openings."""

import re
from collections.abc import Mapping

PEOPLE = ("[male]", "[female]", "[person]")
PLACEHOLDER = re.compile(r"\[(?:male|female|person|location|organization)\]")
# What stands for a placeholder where no name is wanted: before CLIP, the parser or a reader.
NAMELESS = {
    "[male]": "the man",
    "[female]": "the woman",
    "[person]": "our friend",
    "[location]": "the city",
    "[organization]": "the club",
}
BACK_REFERENCE = r"(he|she|they|him|her|them|his|their|its|these|those|such|neither|both)\b"
_MID_TALE = re.compile(
    rf"""{BACK_REFERENCE}
    |(and|but|so|then|or|nor|yet|for(?!\ (my|our|many|years)\b)|also|however|thus|therefore|besides|meanwhile|still
    |finally|lastly|next|afterwards?|later|again|presently|accordingly|nevertheless|moreover|indeed|thereupon|whereupon
    |instead|otherwise|hence|who|whom|which|whose|because|yes|oh|well
    |at\ (last|length|this|that|these)|after\ (that|this|a\ while|some\ time)|soon\ after|in\ the\ (end|meantime)
    |the\ (next|following|other|same|second|third)|(on|by|with|upon)\ (this|that|the\ (next|following))
    |(when|as\ soon\ as)\ (he|she|they))\b""",
    re.VERBOSE,
)
CALENDAR = re.compile(
    r"\b((mon|tues|wednes|thurs|fri|satur|sun)day|january|february|april|june|july|august|september|october|november"
    r"|december|christmas|easter|halloween|thanksgiving)\b",
    re.IGNORECASE,
)


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())


def opens_mid_tale(sentence: str) -> bool:
    """Whether a first sentence leans on something before it: "And ...", "He ...", "The next day ..."."""
    return bool(_MID_TALE.match(" ".join(words_of(sentence)[:5])))


def capitalise(text: str) -> str:
    """Capitals for the start of each sentence, "I", days and months. Existing capitals and placeholders stay."""
    text = re.sub(r"\bi\b(?!\.\w)", "I", CALENDAR.sub(lambda match: match[0].capitalize(), text))
    return re.sub(r"(^\"?|(?<!\.\.)(?<!\.\w)[.!?]\"? \"?)([a-z])", lambda match: match[1] + match[2].upper(), text)


def fill_names(sentence: str, names: Mapping[str, str] = NAMELESS) -> str:
    """Replaces placeholders with `names`, and those that it lacks with plain words such as "the man"."""

    def name(match: re.Match[str]) -> str:
        before = sentence[: match.start()]
        if match[0] in names and names is not NAMELESS:
            return names[match[0]]
        plain = NAMELESS[match[0]]
        if re.search(r"\b(the|a|an|my|our|his|her|their|little|old|young|poor|dear) $", before, re.IGNORECASE):
            return plain.split()[1]
        return plain.capitalize() if re.search(r"(^|[.!?] )$", before) else plain

    return PLACEHOLDER.sub(name, sentence)


def detokenise(text: str) -> str:
    """Undoes VIST's and Moses' tokenisation: "we ca n't wait !" becomes "we can't wait!"."""
    text = re.sub(r"`` ?| ?''", '"', re.sub(r'(?<!\S)" ([^"]*) "(?!\S)', r'"\1"', text))
    text = re.sub(r" (n't|'(?:s|t|m|d|re|ve|ll))\b", r"\1", text)
    text = re.sub(r"(?<=s) '(?= )", "'", re.sub(r"\b(can|gon|wan) (not|na)\b", r"\1\2", text))
    return re.sub(r"(?<=[($#]) | (?=[,.!?;:%)]+(?:[\s\"]|$))", "", text)


def finish_sentence(text: str) -> str:
    """A sentence as a reader expects it: one line, with a capital and a stop."""
    text = " ".join(text.split()).rstrip(",;:- ")
    return capitalise(text if not text or re.search(r"[.!?][\"')]*$", text) else text + ".")
