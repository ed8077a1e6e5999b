"""Connect joblib to a Dask scheduler, so that parallel jobs run on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from subjlab.core.errors import InputError

# Shorter than Dask's default, so that a mistyped address fails quickly.
CONNECT_TIMEOUT_SECONDS = 5


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Run the parallel jobs inside a ``with`` block on a Dask cluster.

    The results are the same as on one machine.

    Parameters
    ----------
    address : str or None
        The address of a running scheduler, such as ``"tcp://scheduler:8786"``. With None or an
        empty string the jobs run locally, and Dask need not be installed.

    Returns
    -------
    context manager
        Closes the connection on exit.

    Raises
    ------
    InputError
        If Dask is not installed, ``address`` is malformed, or the connection times out.

    Examples
    --------
    >>> import subjlab.work
    >>> address = None  # or the scheduler's address
    >>> with subjlab.work.cluster(address):
    ...     model = subjlab.PanelClassifier(per_rater=False).fit(subjlab.load("clinic"))
    >>> len(model.states_)
    13
    """
    if not address:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A scheduler needs Dask: pip install ".[dask]" in the clone.') from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except OSError as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address}. "
            "Check the address, and that the scheduler is running."
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{address!r} is not a valid Dask scheduler address: {error}") from error
    with client, parallel_config("dask", n_jobs=-1):
        yield
