"""From a prepared story to a training example, with the noise that makes mined data work on real photos."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import torch

from fairseq_stylevsg.corpus.databin import Corpus
from fairseq_stylevsg.encoders.concepts import WORDS_PER_PHOTO, FeatureSpace
from fairseq_stylevsg.nn.inputs import Example, Form, Prompt
from fairseq_stylevsg.nn.network import StoryNetwork
from fairseq_stylevsg.records import SENTENCES, Story
from fairseq_stylevsg.text import PEOPLE, PLACEHOLDER, fill_names, opens_mid_tale

KEEP_NOUN = 0.8  # the chance that a sentence's own noun is among its concept words
TEXT_NOISE = 1.0  # the length of the noise added to a sentence's unit feature when it stands in for a photo
GIVE_TOPIC = 0.25


@cache
def _names() -> dict[str, list[str]]:
    lines = files("fairseq_stylevsg.corpus").joinpath("names.txt").read_text(encoding="utf-8").splitlines()
    names = {kind: rest.split(", ") for kind, _, rest in (line.partition(" ") for line in lines if line[:1] == "[")}
    return names | {"[person]": names["[male]"] + names["[female]"]}


class Examples:
    """One corpus as examples for one network. It keeps none of the weights.

    A mined photo shows little of its sentence. So the sentence's own nouns join the photo's concept words, and its own
    feature sometimes takes the photo's place; otherwise a model learns to ignore what it is shown.
    """

    def __init__(self, corpus: Corpus, photos: np.ndarray, network: StoryNetwork, words: Any = None) -> None:
        """`words` has each sentence's tokens, if they were binarized for this network."""
        self.corpus, self.photos, self.words = corpus, photos, words
        self.style, self.layout = network.spec.style_number(corpus.style), network.layout
        self.text_share = network.config.text_share
        self.space = FeatureSpace(len(network.spec.concepts), network.spec.feature_dim)
        self.space.load_state_dict(network.space.state_dict())
        rows = np.unique(corpus.sentences["photo"])
        self.photo_words = np.zeros((len(photos), WORDS_PER_PHOTO), np.int16)
        for block in np.array_split(rows[rows >= 0], len(rows) // 4096 + 1):
            self.photo_words[block] = self.space.name_photos(torch.from_numpy(photos[block]))

    def __len__(self) -> int:
        return len(self.corpus.stories)

    def all_tokens(self) -> torch.Tensor:
        if self.words is not None:
            return torch.cat([self.words[n] for n in range(len(self.words))])
        texts = [fill_names(sentence) for story in self.corpus.stories for sentence in story.sentences]
        eos = self.layout.vocabulary.eos
        return torch.tensor([token for row in self.layout.vocabulary.encode(texts) for token in (*row, eos)])

    def get(self, n: int, generator: np.random.Generator) -> Example:
        story, table = self.corpus.stories[n], np.array(self.corpus.sentences[n])
        features = self.space.centre_texts(torch.from_numpy(table["feature"].astype(np.float32)))
        noise = torch.from_numpy(generator.standard_normal(features.shape, np.float32))
        photos = torch.nn.functional.normalize(features + noise * TEXT_NOISE * features.shape[1] ** -0.5, dim=-1)
        shown = (table["photo"] >= 0) & ~(table["mined"] & (generator.random(SENTENCES) < self.text_share))
        photos[shown] = self.space.centre_photos(torch.from_numpy(self.photos[table["photo"][shown]]))
        concepts = [self._concepts(row, feature, generator) for row, feature in zip(table, features)]
        sentences, hero, about = _named(story, generator) if self.layout.reads_names else (story.sentences, "", "")
        if self.words is not None:
            tokens = [self.words[n * SENTENCES + place].tolist() for place in range(SENTENCES)]
        else:
            tokens = [[*sentence, self.layout.vocabulary.eos] for sentence in self.layout.vocabulary.encode(sentences)]
        return Example(Prompt(self.style, photos, concepts, form_of(story), hero, about), tokens, features)

    def _concepts(self, row: np.void, feature: torch.Tensor, generator: np.random.Generator) -> list[int]:
        if row["photo"] < 0:  # no pool: words that are merely near the sentence stand in for a photo's
            near = (self.space.concepts @ feature).topk(4 * WORDS_PER_PHOTO).indices.numpy()
            words = generator.permutation(near).tolist()
        else:
            words = self.photo_words[row["photo"]].tolist()
        if row["mined"] or row["photo"] < 0:
            words = [int(noun) for noun in row["nouns"] if noun >= 0 and generator.random() < KEEP_NOUN] + words
        return generator.permutation(list(dict.fromkeys(words))[:WORDS_PER_PHOTO]).tolist()


def form_of(story: Story) -> Form:
    if story.sentences and opens_mid_tale(story.sentences[0]):
        return Form.MID_TALE
    return Form.PASSAGE if story.source else Form.WHOLE


def _named(story: Story, generator: np.random.Generator) -> tuple[Sequence[str], str, str]:
    """The sentences without placeholders, the hero and the topic. A name appears only if the header gives it, so that
    the model learns to use the user's names and to invent none."""

    def draw(options: Sequence[str]) -> str:
        return options[int(generator.integers(len(options)))]

    kinds = PLACEHOLDER.findall(story.full_text)
    people, topics = [kind for kind in kinds if kind in PEOPLE], story.extra.get("topics", [])
    names, hero, about = {}, "", ""
    if people:
        names[people[0]] = hero = draw(_names()[people[0]])
    if "[location]" in kinds:
        names["[location]"] = draw(_names()["[location]"])
        about = fill_names(draw([topic for topic in topics if "[location]" in topic] or ["[location]"]), names)
    elif topics and generator.random() < GIVE_TOPIC:
        about = fill_names(draw(topics), names)
    return [fill_names(sentence, names) for sentence in story.sentences], hero, about
