"""The error for a module that cannot be recorded."""

from ugprompt.errors import InputError


class CannotRecord(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The module cannot be recorded: {reason}.", "cannot_record")
