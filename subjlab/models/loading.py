"""Read a saved model."""

from os import PathLike

from subjlab.encoders.columns import EncoderChoice, attach_encoders
from subjlab.models.classifier import PanelClassifier
from subjlab.models.serialization import read_model_file


def load_model(
    path: str | PathLike[str],
    *,
    encoder: EncoderChoice = None,
    cache_directory: str | PathLike[str] | None = None,
) -> PanelClassifier:
    """Read a model written by ``PanelClassifier.save``. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The model file, such as a report's ``model.npz``.
    encoder : str, path or dict, optional
        A copy of the encoder of the model's text or image columns, as in ``read_panel``. It is
        needed for a local encoder. By default, the recorded revision is fetched on first use.
    cache_directory : path, optional
        Where to keep the embeddings of new items. By default none are written.

    Returns
    -------
    PanelClassifier
        A fitted model with the same predictions as the saved one.

    Raises
    ------
    InputError
        If the file is unreadable, is damaged, or has a newer format version, or if ``encoder``
        is not the model's.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> model = subjlab.PanelClassifier(per_rater=False).fit(panel)
    >>> with TemporaryDirectory() as directory:
    ...     model.save(Path(directory, "model.npz"))
    ...     loaded = subjlab.load_model(Path(directory, "model.npz"))
    >>> loaded.predict(panel.features).equals(model.predict(panel.features))
    True
    """
    state = read_model_file(path)
    model = PanelClassifier(
        max_error=state.max_error, per_rater=state.per_rater, random_state=state.random_state
    )
    model.questions_ = state.questions
    model.score_calibration_ = state.score_calibration
    model.raters_ = state.raters
    model.learner_ = state.learner
    model.calibration_ = state.calibration
    model.thresholds_ = state.thresholds
    model.heads_ = state.heads
    model.profile_ = state.profile
    model.embedded_columns_ = attach_encoders(state.embedded_columns, encoder, cache_directory)
    return model
