"""Mistakes of the user, as opposed to bugs of ours."""


class UserError(Exception):
    """Ends a command with this one message, which names the cause and the fix."""


class Refused(Exception):
    """Feedback or a command that changes nothing. The message is the receipt's `reason`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        """The `reason` label of monitor_rejected_total: a fixed word, never a user's text."""
