"""The one error that is shown to the user as a line, with no traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""
