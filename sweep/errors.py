"""Errors that the user can fix. The command prints them without a traceback."""


class InputError(Exception):
    """Bad input. The message names the file, the key and the fix; the exit status is 2."""


class StoreError(InputError):
    """A store that is missing, malformed or damaged."""


class Cancelled(Exception):
    """The work was stopped on request. Rows that had finished are kept."""
