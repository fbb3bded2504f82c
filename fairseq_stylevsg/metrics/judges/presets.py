"""How judges are trained."""

from dataclasses import dataclass

LINEAR = "tfidf"


@dataclass(frozen=True)
class Recipe:
    model: str  # a Hugging Face name or folder, or LINEAR, which needs none of the rest
    epochs: int = 1
    learning_rate: float = 0.0
    batch_size: int = 32
    max_stories: int | None = None  # to train on; a quarter as many are held out
    tuned_blocks: int | None = None  # train only this many of the top blocks


@dataclass(frozen=True)
class Preset:
    classifier: Recipe
    language_model: Recipe


PRESETS = {
    "cpu": Preset(
        Recipe(LINEAR),
        Recipe("distilbert/distilgpt2", learning_rate=3e-4, batch_size=8, max_stories=800, tuned_blocks=2),
    ),
    "paper": Preset(
        Recipe("google-bert/bert-base-uncased", epochs=2, learning_rate=2e-5),
        Recipe("openai-community/gpt2", epochs=2, learning_rate=1e-4),
    ),
}
