"""Editors beside copying the input, with people's edits as the references."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import ttest_rel

from fairseq_stylevsg.editing.analysis.references import References, cases_of
from fairseq_stylevsg.editing.analysis.tables import Table, estimate, finite
from fairseq_stylevsg.editing.edits import Edit, tokens_of, type_token_ratio
from fairseq_stylevsg.editing.plot import keeps_plot
from fairseq_stylevsg.editing.sari import sari_parts
from fairseq_stylevsg.editing.typography import as_written
from fairseq_stylevsg.errors import InputError
from fairseq_stylevsg.metrics import Settings
from fairseq_stylevsg.metrics.overlap import Bleu
from fairseq_stylevsg.metrics.pairing import Sample, listed
from fairseq_stylevsg.metrics.wording import Repetition
from fairseq_stylevsg.records import Story

ABOUT = (
    "Against people's edits. SARI has a 95% interval, and is the mean of keep, delete and add;\n"
    "p is its paired t-test against the first file. The type-token ratio (ttr),\n"
    "the share of its gap to people that is closed, repeated trigrams and the plots kept are percentages:"
)


def compare_editors(sets: Mapping[str, Sequence[Edit]], references: References) -> Table:
    drafts = _shared_drafts(sets, references)
    people = [references[edit.story.story_id] for edit in drafts]
    start, goal = _variety([[tokens_of(edit.before)] for edit in drafts]), _variety(people)
    found = [_row(sorted(edits, key=lambda e: e.story.story_id), references) for edits in (drafts, *sets.values())]
    rows = []
    for name, (sari, row) in zip(["copy", *sets], found):
        closed = 100 * (row["ttr"] - start) / (goal - start) if goal != start else np.nan
        p = ttest_rel(sari, found[1][0]).pvalue if np.ptp(sari - found[1][0]) else np.nan
        rows.append(
            {"editor": name, "sari": estimate(np.mean, sari), "p": finite(p), **row, "gap closed": finite(closed)}
        )
    rows.append({"editor": "people", "ttr": goal, "repetition": _repetition([t for texts in people for t in texts])})
    return Table("editors", ABOUT, rows, decimals=1)


def _shared_drafts(sets: Mapping[str, Sequence[Edit]], references: References) -> list[Edit]:
    """The originals, as edits that change nothing. Scores are comparable only if every editor had the same ones."""
    (first, edits), *_ = sets.items()
    originals = {edit.story.story_id: tokens_of(edit.before) for edit in edits}
    if absent := [key for key in originals if key not in references]:
        raise InputError(f"{first}: the references lack stories {listed(absent)}")
    for name, others in sets.items():
        theirs = {edit.story.story_id: tokens_of(edit.before) for edit in others}
        if len(theirs) < len(others):
            raise InputError(f"{name}: an editor's output has one edit of each story, and this has several")
        if differing := sorted(key for key in {*originals, *theirs} if originals.get(key) != theirs.get(key)):
            raise InputError(f"{name} and {first} do not edit the same originals: {listed(differing)}")
    return [Edit(edit.story, edit.before, edit.before) for edit in edits]


def _row(edits: Sequence[Edit], references: References) -> tuple[np.ndarray, dict[str, Any]]:
    """Each story's SARI, and the other scores."""
    cases = cases_of([edit.story.story_id for edit in edits], [edit.after for edit in edits], references)
    parts = np.array([sari_parts(tokens_of(e.before), case.tokens, case.references) for e, case in zip(edits, cases)])
    bleu = Bleu(Settings())
    return parts.mean(axis=1), {
        **dict(zip(("keep", "delete", "add"), parts.mean(axis=0).tolist())),
        "bleu4": float(bleu.score(bleu.compare(cases).sum(axis=0, keepdims=True))[0]),
        "ttr": _variety([[case.tokens] for case in cases]),
        "repetition": _repetition([case.tokens for case in cases]),
        "plots kept": 100
        * float(np.mean([keeps_plot(as_written(e.before), as_written(e.after), False) for e in edits])),
    }


def _variety(stories: Sequence[Sequence[list[str]]]) -> float:
    return 100 * float(np.mean([np.mean([*map(type_token_ratio, versions)]) for versions in stories]))


def _repetition(texts: Sequence[list[str]]) -> float | None:
    sample = Sample("", None, [Story("", text=" ".join(tokens)) for tokens in texts])
    repeats, trigrams = Repetition(Settings()).statistics(sample).sum(axis=0)
    return float(repeats / trigrams) if trigrams else None
