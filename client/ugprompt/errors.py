"""Errors that blame the input, shared by the client and the server."""


class InputError(ValueError):
    """The input is wrong. The message names the cause and the place; `code` never changes."""

    def __init__(self, message: str, code: str = "invalid_input") -> None:
        super().__init__(message)
        self.code = code


class LimitError(InputError):
    """The input is past a stated limit."""

    def __init__(self, message: str, code: str = "limit_exceeded") -> None:
        super().__init__(message, code)


class DetailedInputError(InputError):
    """Carries what is known so far as JSON, for the user to complete."""

    def __init__(self, message: str, code: str, details: dict[str, object]) -> None:
        super().__init__(message, code)
        self.details = details
