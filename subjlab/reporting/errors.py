"""The exception for a failed notebook, which the command line imports without papermill."""


class NotebookError(RuntimeError):
    """A notebook failed after its inputs had passed validation."""
