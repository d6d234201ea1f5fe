"""The exceptions of unstill. Each message names the cause and, where there is one, the fix."""

from unstill.core.redaction import redact_text


class UnstillError(Exception):
    """The base class. Passwords are redacted from the message, which the command prints without a traceback."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_text(message))


class UsageError(UnstillError, ValueError):
    """An invalid option, parameter, frame or settings file. The command exits with status 2."""


class InputError(UnstillError):
    """Input that is missing, damaged or in an unsupported format. The command exits with status 1."""


class OutputError(UnstillError):
    """Output that could not be written. The command exits with status 1."""
