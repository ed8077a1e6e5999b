"""The exception that marks bad input."""


class InputError(ValueError):
    """A file, table, option or parameter that the user must correct.

    The command line prints its message and exits with code 2. Any other exception is a bug.

    Examples
    --------
    >>> import subjlab
    >>> try:
    ...     subjlab.read_panel([])
    ... except subjlab.InputError:
    ...     print("bad input")
    bad input
    """
