"""Post-editing: revising finished stories, and studying how they were revised. Importing this loads no network."""

from fairseq_stylevsg.editing.editor import Editor
from fairseq_stylevsg.editing.settings import Editing

__all__ = ["Editing", "Editor"]
