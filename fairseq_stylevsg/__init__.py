"""Stylized visual storytelling: a fairseq plugin, a command line and a Python interface.

Importing this package is instant. `import fairseq_stylevsg.tasks` registers everything with fairseq.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairseq_stylevsg.storyteller import Storyteller

__all__ = ["Storyteller"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "Storyteller":
        from fairseq_stylevsg.storyteller import Storyteller

        return Storyteller
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
