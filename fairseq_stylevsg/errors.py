"""The one error that stands for a user's mistake."""


class InputError(ValueError):
    """Something that the user can put right. The message names the cause, and the command line shows only that."""
