"""The error that users see."""


class FedheartError(Exception):
    """A fault that the user can put right. Its message gives the cause and the remedy.

    The command line prints the message alone, with no traceback. It may name files and
    patients, so it never leaves a site.
    """
