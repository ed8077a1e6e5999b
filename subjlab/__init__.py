"""Which raters and states to trust, a model that says "unsure", and what to have rated next."""

# Names load on first use, so that the command line starts without scikit-learn.
lazy from subjlab.active.planning import plan
lazy from subjlab.active.pool_classifier import PoolClassifier
lazy from subjlab.active.strategies import suggest
lazy from subjlab.core.errors import InputError
lazy from subjlab.core.panel import Panel
lazy from subjlab.datasets.loaders import load
lazy from subjlab.encoders.embedding import embed_images, embed_texts
lazy from subjlab.io.reader import read_features, read_panel
lazy from subjlab.models.classifier import PanelClassifier
lazy from subjlab.models.loading import load_model
lazy from subjlab.quality.audit import Audit, assess
lazy from subjlab.quality.candidates import evaluate_candidates
lazy from subjlab.quality.dai_classifier import QoSTDClassifier
lazy from subjlab.quality.dai_qostd import qostd
lazy from subjlab.reporting.widgets import RatingWidget

__all__ = [
    "Audit",
    "InputError",
    "Panel",
    "PanelClassifier",
    "PoolClassifier",
    "QoSTDClassifier",
    "RatingWidget",
    "assess",
    "embed_images",
    "embed_texts",
    "evaluate_candidates",
    "load",
    "load_model",
    "plan",
    "qostd",
    "read_features",
    "read_panel",
    "suggest",
]
