"""The account of everything that preparation leaves out."""

import json
from collections import Counter
from pathlib import Path


class Skipped:
    def __init__(self) -> None:
        self.entries: list[dict[str, str | int]] = []
        self.counts: Counter[str] = Counter()

    def add(self, kind: str, name: str, reason: str, count: int = 1, detail: str = "") -> None:
        self.entries.append({"kind": kind, "name": name, "reason": reason, "count": count, "detail": detail})
        self.counts[f"{kind}: {reason}"] += count

    def write(self, path: Path) -> None:
        path.write_text("".join(json.dumps(e, ensure_ascii=False) + "\n" for e in self.entries), encoding="utf-8")
