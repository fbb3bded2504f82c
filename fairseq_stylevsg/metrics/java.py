"""Running a Java program that answers each line of its input with one line, without ever waiting for good."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from fairseq_stylevsg.errors import InputError

REMEDY = "Install a Java runtime, version 8 or later, or leave meteor out of --metrics"


def find_java() -> str:
    if java := shutil.which("java"):
        return java
    raise InputError(f"METEOR needs Java, and there is no `java` on the PATH. {REMEDY}")


def ask_java(command: Sequence[str], questions: Sequence[str], folder: Path, timeout: int) -> list[str]:
    """Runs in a new `folder`. Input and errors go through files there, so no full pipe can block either side."""
    folder.mkdir()
    asked, complaints = folder / "input", folder / "errors"
    asked.write_text("".join(question + "\n" for question in questions), encoding="ascii")
    with asked.open("rb") as stdin, complaints.open("wb") as stderr:
        # In a session of its own, since `java` may be a script whose children must end with it.
        process = subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, cwd=folder, start_new_session=True
        )
    lines: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_forward, args=(process.stdout, lines), daemon=True).start()
    try:
        answers: list[str] = []
        while len(answers) < len(questions):
            if not (line := _next_line(lines, timeout)):
                reason = " ".join(complaints.read_text(errors="replace").split())[:300] or "it gave no reason"
                raise InputError(f"Java stopped before it had scored every story ({reason}). {REMEDY}")
            answers.append(line.decode(errors="replace").strip())
        return answers
    finally:
        with suppress(ProcessLookupError, PermissionError):  # it has ended already; macOS reports that as the latter
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _forward(stream: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put(b"")


def _next_line(lines: SimpleQueue[bytes], timeout: int) -> bytes:
    for _ in range(timeout):  # second by second, so that time spent suspended does not count as silence
        with suppress(Empty):
            return lines.get(timeout=1)
    raise InputError(
        f"Java gave no answer for {timeout} seconds and was stopped. "
        "Check that `java -version` works, or raise --java-timeout"
    )
