"""The routes that show a rater the next story, without its system, and record the scores."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flask import Blueprint
from pydantic import BaseModel, Field, StrictInt

from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.pages import as_jpeg, data_url
from fairseq_stylevsg.picture_book import SIDE
from fairseq_stylevsg.ratings import FORMS, Rating
from fairseq_stylevsg.web.messages import Line, received
from fairseq_stylevsg.web.store import Store
from fairseq_stylevsg.web.study import Item, scrambled

MAX_NAME = 60


class Rater(BaseModel):
    rater: Line = Field(max_length=MAX_NAME)

    @property
    def name(self) -> str:
        """The same however it is typed on the next visit."""
        if not self.rater:
            raise InputError("give your name, so that you can stop and go on later")
        return unicodedata.normalize("NFC", self.rater.lower())


class Scores(Rater):
    key: str
    scores: dict[str, StrictInt]


@dataclass
class Rate:
    items: Callable[[], Sequence[Item]]
    form: str
    store: Store

    def blueprint(self) -> Blueprint:
        routes = Blueprint("rating", __name__)
        routes.post("/next")(self.next)
        routes.post("/rate")(self.rate)
        routes.app_context_processor(lambda: {"form": FORMS[self.form], "max_name": MAX_NAME})
        return routes

    def next(self) -> dict[str, Any]:
        """Each rater has an order of their own, and the ratings on disk say how far they have come."""
        name, items = received(Rater).name, self.items()
        done = {(r.system, r.story_id) for r in self.store.ratings() if (r.rater, r.form) == (name, self.form)}
        left = [item for item in items if (item.system, item.story_id) not in done]
        item = min(left, key=lambda item: scrambled(name, item.key), default=None)
        return {"done": len(items) - len(left), "total": len(items), "item": item and self._shown(item)}

    def _shown(self, item: Item) -> dict[str, Any]:
        """Photos travel inside the answer, so no address leads to a file outside the uploads."""
        photos = [data_url(as_jpeg(photo, SIDE)) for photo in item.photos]
        style = item.style if "style" in FORMS[self.form].aspects else None
        return {"key": item.key, "photos": photos, "text": item.text, "style": style}

    def rate(self) -> dict[str, Any]:
        given = received(Scores)
        item = next((item for item in self.items() if item.key == given.key), None)
        if item is None:
            raise InputError("this story has changed since it was shown; reload the page")
        self.store.add_rating(Rating(item.story_id, item.system, given.name, self.form, given.scores))
        return {}
