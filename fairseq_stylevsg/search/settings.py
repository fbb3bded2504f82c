"""How stories are searched for."""

from dataclasses import dataclass

from fairseq_stylevsg.errors import InputError


@dataclass(frozen=True)
class Search:
    """Lengths count the tokens of one sentence. The defaults are plain beam search."""

    width: int = 5  # beams, or sampled candidates, for each sentence
    sampling: bool = False
    temperature: float = 1.0
    top_k: int = 0  # 0: no limit
    top_p: float = 1.0
    min_length: int = 1
    max_length: int = 200
    length_penalty: float = 1.0  # a sentence's score is divided by its length to this power
    no_repeat_ngram: int = 0  # no run of this many tokens occurs twice in a story
    sentence_repeat_penalty: float = 0.0  # taken from a token that the sentence already has
    story_repeat_penalty: float = 0.0  # divided by the story's length so far, taken from earlier sentences' tokens
    guidance: float = 0.0  # weight of the style's log-probability ratio to the factual style's
    distinctness: float = 0.0  # weight of how much more often the style uses a token than the other styles do
    clip_weight: float = 0.0  # weight of a candidate's CLIP similarity to its photo
    polish: bool = False  # prefer candidates that open the story, keep its hero and do not repeat it
    keep_offensive: bool = False

    def __post_init__(self) -> None:
        if self.width < 1 or self.temperature <= 0 or not 0 < self.top_p <= 1:
            raise InputError("a search needs at least one candidate, a temperature above 0 and a top-p from 0 to 1")
        if not 0 <= self.min_length <= self.max_length or self.max_length < 1:
            raise InputError(f"no sentence has at least {self.min_length} and at most {self.max_length} tokens")


# What `stylevsg tell` uses.
STORYTELLING = Search(
    width=8,
    sampling=True,
    temperature=0.65,
    top_k=30,
    min_length=6,
    max_length=40,
    no_repeat_ngram=4,
    guidance=0.35,
    distinctness=0.5,
    clip_weight=6.0,
    polish=True,
)
