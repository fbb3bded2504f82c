"""Mean ratings, and how far raters agree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fairseq_stylevsg.editing.analysis.tables import Estimate, Table, estimate
from fairseq_stylevsg.ratings import FORMS, Rating

Rated = dict[str, list[Rating]]  # by story id
ABOUT = "The sum of the aspects, and two raters' agreement on it once leniency is set aside (1 is full, 0 is none):"


def group_ratings(ratings: Iterable[Rating]) -> dict[tuple[str, str], Rated]:
    """By form and system. Where a rater rated a story again, the last rating counts."""
    groups: dict[tuple[str, str], Rated] = defaultdict(lambda: defaultdict(list))
    for rating in {(r.form, r.system, r.story_id, r.rater): r for r in ratings}.values():
        groups[rating.form, rating.system][rating.story_id].append(rating)
    return {key: dict(stories) for key, stories in groups.items()}


def mean_ratings(groups: dict[tuple[str, str], Rated]) -> Iterator[Table]:
    for form in dict.fromkeys(form for form, _ in groups):
        systems = {system: list(stories.values()) for (its_form, system), stories in groups.items() if its_form == form}
        means = [
            {"system": system}
            | {a: estimate(np.mean, [np.mean([r.scores[a] for r in s]) for s in stories]) for a in FORMS[form].aspects}
            for system, stories in systems.items()
        ]
        yield Table("ratings", f"Mean ratings on the {form} form, with 95% intervals over stories:", means)
        yield Table("agreement", ABOUT, [_agreement(system, form, stories) for system, stories in systems.items()])


def _agreement(system: str, form: str, stories: Sequence[list[Rating]]) -> dict[str, object]:
    grid = totals(stories)
    return {
        "system": system,
        "form": form,
        "stories": grid.shape[0],
        "raters": grid.shape[1],
        "total": estimate(np.mean, np.nanmean(grid, axis=1)),
        "agreement": estimate(intraclass, grid),
    }


def totals(stories: Sequence[list[Rating]]) -> np.ndarray:
    """Stories x raters: the sum of the aspects, or NaN where that rater did not rate that story."""
    raters = {rater: n for n, rater in enumerate(dict.fromkeys(r.rater for story in stories for r in story))}
    grid = np.full((len(stories), len(raters)), np.nan)
    for row, story in zip(grid, stories):
        row[[raters[rating.rater] for rating in story]] = [rating.total for rating in story]
    return grid


def variances(grid: np.ndarray) -> tuple[float, float]:
    """Of the stories' true quality and of noise, if a rating is quality + the rater's leniency + noise.

    By Henderson's third method, which allows empty cells. A one-way analysis would count leniency as noise, and
    understate agreement wherever a few people rate most stories.
    """
    grid = grid[:, np.isfinite(grid).any(axis=0)]
    rated = np.isfinite(grid).astype(float)
    in_story, in_rater = (np.nan_to_num(grid - np.nanmean(grid, axis=axis, keepdims=True)) for axis in (1, 0))
    overlap = np.diag(rated.sum(axis=0)) - rated.T @ (rated / rated.sum(axis=1, keepdims=True))
    leniency, _, rank, _ = np.linalg.lstsq(overlap, in_story.sum(axis=0), rcond=1e-9)
    if not (freedom := rated.sum() - grid.shape[0] - rank):
        return np.nan, np.nan
    noise = ((in_story**2).sum() - leniency @ in_story.sum(axis=0)) / freedom
    return (in_rater**2).sum() / (rated.sum() - grid.shape[1]) - noise, noise


def intraclass(grid: np.ndarray) -> float:
    quality, noise = variances(grid)
    return quality / (quality + noise)


def ceiling(stories: Sequence[list[Rating]]) -> Estimate:
    """The correlation with the mean ratings that a metric would have if it knew each story's true quality.

    Its square is quality's share of the variance of those means. Differences between systems count as quality.
    """

    def root(rows: np.ndarray) -> float:
        systems = [rows[rows[:, 0] == system, 1:] for system in np.unique(rows[:, 0])]
        means = [np.nanmean(grid, axis=1) for grid in systems]
        within = np.average([variances(grid)[0] for grid in systems], weights=[len(grid) for grid in systems])
        between = np.concatenate([np.full_like(values, values.mean()) for values in means]).var()
        return np.sqrt(np.clip((within + between) / np.concatenate(means).var(), 0, 1))

    systems = np.unique([story[0].system for story in stories], return_inverse=True)[1]
    return estimate(root, np.column_stack([systems, totals(stories)]))
