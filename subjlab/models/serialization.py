"""The saved-model file: a NumPy ``.npz`` archive of plain arrays and one JSON header.

Every key is a string literal here, so renaming an attribute cannot change the format. A change of
layout or meaning needs a new ``FORMAT_VERSION``, a migration in ``read_model_file``, and a fixture
in the tests.
"""

import io
import json
from dataclasses import dataclass
from math import inf
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.codebook import parse_codebook_entry
from subjlab.core.embeddings import EmbeddedColumn, Encoder, Modality
from subjlab.core.errors import InputError
from subjlab.core.features import FeatureEncoder
from subjlab.core.question_inference import infer_question
from subjlab.core.questions import Question
from subjlab.models.feature_shift import FeatureProfile
from subjlab.models.learners import KernelLearner
from subjlab.models.rater_heads import RaterHeads

FORMAT_NAME = "subjlab model"
FORMAT_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class FittedState:
    """The parameters and fitted attributes of a ``PanelClassifier`` with the default learner."""

    max_error: float
    per_rater: bool
    random_state: int
    questions: tuple[Question, ...]
    score_calibration: Array
    raters: list[str]
    learner: KernelLearner
    calibration: Array
    thresholds: Array
    heads: RaterHeads | None
    profile: FeatureProfile | None
    embedded_columns: tuple[EmbeddedColumn, ...] = ()


def write_model_file(path: str | PathLike[str], state: FittedState) -> None:
    """Write ``state`` to ``path`` atomically: a failure leaves an existing file intact."""
    arrays = encode_state(state)
    try:
        with TemporaryDirectory(dir=Path(path).parent) as temporary_directory:
            temporary_path = Path(temporary_directory, "model.npz")
            np.savez(temporary_path, allow_pickle=False, **arrays)
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write the model to {path}: {error.strerror}.") from error


def read_model_file(path: str | PathLike[str]) -> FittedState:
    """Return the state stored at ``path``. Raise ``InputError`` if it cannot be read."""
    file_name = Path(path).name
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open the model {file_name}: {error.strerror}.") from error
    try:
        arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False))
        header = json.loads(arrays["header"].item())
        format_name, version = header["format"], header["version"]
        if format_name != FORMAT_NAME or version < 1:
            raise ValueError(f"Unknown format={format_name!r}, version={version!r}.")
        if version == 1:
            return decode_state(*migrate_version_1(header, arrays))
        if version == FORMAT_VERSION:
            return decode_state(header, arrays)
    # A corrupt file raises many exception types, from zipfile, its codecs and NumPy's parser.
    except Exception as error:
        raise InputError(
            f"{file_name} is not a subjlab model, or is damaged. Use the model.npz of a report."
        ) from error
    raise InputError(
        f"{file_name} has format version {version}, and this subjlab reads up to version "
        f"{FORMAT_VERSION}. Upgrade subjlab."
    )


def encode_state(state: FittedState) -> dict[str, Array]:
    """Return the archive's arrays, including the JSON header."""
    heads = state.heads
    learners = {"panel": state.learner}
    if heads is not None:
        learners["private"] = heads.residual_learner
    header = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "parameters": {
            "max_error": state.max_error,
            "per_rater": state.per_rater,
            "random_state": state.random_state,
        },
        "questions": [
            {"name": question.name, **question.to_codebook_entry()} for question in state.questions
        ],
        "raters": state.raters,
        "heads": None if heads is None else heads.raters,
        "features": {
            prefix: {
                "columns": learner.encoder.columns,
                "levels": learner.encoder.levels,
                "kernel": learner.kernel,
            }
            for prefix, learner in learners.items()
        },
    }
    if state.embedded_columns:
        header["embedded_columns"] = list(map(encode_embedded_column, state.embedded_columns))
    arrays = {
        "header": np.array(json.dumps(header, default=convert_to_json_value)),
        "calibration": state.calibration,
        "cuts": state.thresholds,
        "score_calibration": state.score_calibration,
    }
    for prefix, learner in learners.items():
        arrays |= {
            f"{prefix}_centre": learner.encoder.center,
            f"{prefix}_spread": learner.encoder.scale,
            f"{prefix}_weights": learner.weights,
            f"{prefix}_landmarks": learner.landmarks,
            f"{prefix}_coefficients": learner.coefficients,
        }
    if heads is not None:
        arrays |= {
            "mixing": heads.mixing,
            "reach": heads.residual_weights,
            "head_calibration": heads.calibration,
        }
    if state.profile is not None:
        arrays |= {
            "profile_limits": state.profile.limits,
            "profile_concentration": state.profile.concentration,
            "profile_missing_rates": state.profile.missing_rates,
            "profile_group_sizes": state.profile.group_sizes,
        }
    return arrays


def encode_embedded_column(column: EmbeddedColumn) -> dict[str, Any]:
    """Return the header's entry for ``column``, without the paths of this machine."""
    return {
        "name": column.name,
        "modality": column.modality.value,
        "dimension": column.dimension,
        "encoder": column.encoder.name,
        "revision": column.encoder.revision,
        "checksum": column.encoder.checksum,
    }


def decode_embedded_column(entry: dict[str, Any]) -> EmbeddedColumn:
    """Return the column that ``encode_embedded_column`` stored."""
    encoder = Encoder(name=entry["encoder"], revision=entry["revision"], checksum=entry["checksum"])
    return EmbeddedColumn(
        name=entry["name"],
        modality=Modality(entry["modality"]),
        encoder=encoder,
        dimension=entry["dimension"],
    )


def convert_to_json_value(value: Any) -> Any:
    """Return a NumPy scalar as a Python scalar, and any other unsupported value as a string."""
    return value.item() if isinstance(value, np.generic) else str(value)


def decode_state(header: dict[str, Any], arrays: dict[str, Array]) -> FittedState:
    """Return the state that ``encode_state`` stored in ``header`` and ``arrays``."""
    heads = None
    if header["heads"] is not None:
        heads = RaterHeads(
            raters=header["heads"],
            mixing=arrays["mixing"],
            residual_learner=decode_learner("private", header, arrays),
            residual_weights=arrays["reach"],
            calibration=arrays["head_calibration"],
        )
    parameters = header["parameters"]
    return FittedState(
        max_error=parameters["max_error"],
        per_rater=parameters["per_rater"],
        random_state=parameters["random_state"],
        questions=tuple(map(decode_question, header["questions"])),
        score_calibration=arrays["score_calibration"],
        raters=header["raters"],
        learner=decode_learner("panel", header, arrays),
        calibration=arrays["calibration"],
        thresholds=arrays["cuts"],
        heads=heads,
        profile=decode_profile(arrays),
        embedded_columns=tuple(map(decode_embedded_column, header.get("embedded_columns", []))),
    )


def decode_profile(arrays: dict[str, Array]) -> FeatureProfile | None:
    """Return the profile of the training features, or None if the file has none of its arrays."""
    if not any(key.startswith("profile_") for key in arrays):
        return None
    return FeatureProfile(
        limits=arrays["profile_limits"],
        concentration=arrays["profile_concentration"],
        missing_rates=arrays["profile_missing_rates"],
        group_sizes=arrays["profile_group_sizes"],
    )


def decode_learner(prefix: str, header: dict[str, Any], arrays: dict[str, Array]) -> KernelLearner:
    """Return the learner whose keys start with ``prefix``."""
    features = header["features"][prefix]
    encoder = FeatureEncoder(
        columns=features["columns"],
        levels=features["levels"],
        center=arrays[f"{prefix}_centre"],
        scale=arrays[f"{prefix}_spread"],
    )
    return KernelLearner(
        encoder=encoder,
        weights=arrays[f"{prefix}_weights"],
        landmarks=arrays[f"{prefix}_landmarks"],
        coefficients=arrays[f"{prefix}_coefficients"],
        kernel=features["kernel"],
    )


def decode_question(entry: dict[str, Any]) -> Question:
    """Return the question that a name and a complete codebook entry declare."""
    fields = {key: value for key, value in entry.items() if key != "name"}
    if fields["type"] == "continuous":
        fields.setdefault("range", [-inf, inf])
    spec = parse_codebook_entry(fields, "model")
    return infer_question(entry["name"], pd.Series([], dtype=float), spec)


def migrate_version_1(
    header: dict[str, Any], arrays: dict[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Convert format 1, which has one threshold, no scales and no predicted scores."""
    questions = [
        {"name": question["name"], "type": "nominal", "levels": question["answers"]}
        if question["answers"]
        else {
            "name": question["name"],
            "type": "continuous",
            "present_above": header["present_above"],
        }
        for question in header["questions"]
    ]
    features = {
        prefix: entry | {"kernel": "exponential"} for prefix, entry in header["features"].items()
    }
    score_calibration = np.full((arrays["cuts"].shape[1], 3, 1), np.nan)
    return (
        header | {"questions": questions, "features": features},
        arrays | {"score_calibration": score_calibration},
    )
