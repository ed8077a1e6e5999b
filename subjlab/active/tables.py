"""The tables that ``suggest`` and ``PoolClassifier`` accept, and their numeric form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from subjlab.active.validation import translate_validation_errors
from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.features import MAX_CATEGORIES, FeatureEncoder

# A sparse matrix within both limits is converted to a dense one, of at most 400 MB.
MAX_DENSIFIED_COLUMNS = 1024
MAX_DENSIFIED_CELLS = 50_000_000
# A larger one, or a text column, is projected onto this many singular vectors, to bound memory.
SPARSE_COMPONENT_COUNT = 96
# Vocabularies and singular vectors are estimated from about this many rows, for speed.
PROJECTION_SAMPLE_ROW_COUNT = 5000
# A column of strings is text, not categories, if more than this fraction of them are distinct.
MIN_DISTINCT_TEXT_FRACTION = 0.5
# Rows hashed at a time, so that a large X is never copied whole.
HASH_BLOCK_SIZE = 512


def standardize_table(X: Any) -> Any:
    """Return ``X`` as a DataFrame, a Series of strings, a CSR matrix or an array."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
        return pd.Series(X)
    with translate_validation_errors():
        array = np.asarray(X)
    if array.ndim == 1 and pd.api.types.infer_dtype(array, skipna=True) == "string":
        return pd.Series(array)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        # The object dtype keeps the numbers in a list of mixed rows from becoming strings.
        return np.asarray(X, object)
    return array


def select_rows(table: Any, row_indices: Array) -> Any:
    """Return rows of the result of ``standardize_table``, by position."""
    is_pandas = isinstance(table, pd.DataFrame | pd.Series)
    return table.iloc[row_indices] if is_pandas else table[row_indices]


def convert_to_mixed_frame(table: Any) -> pd.DataFrame | None:
    """Return ``table`` as a DataFrame if it has a non-numeric column, and otherwise None."""
    if isinstance(table, pd.Series):
        return table.to_frame()
    if isinstance(table, np.ndarray) and table.ndim == 2 and table.dtype.kind in "OUS":
        try:
            table.astype(float)
        except ValueError:
            return pd.DataFrame(table).infer_objects()
    if isinstance(table, pd.DataFrame) and table.select_dtypes(exclude=["number", "bool"]).shape[1]:
        return table
    return None


def hash_rows(X: Array) -> Array:
    """Return a 64-bit hash of each row: its bit patterns times fixed random odd multipliers."""
    multipliers = make_hash_multipliers(X.shape[1])
    hashes = []
    for start in range(0, len(X), HASH_BLOCK_SIZE):
        # Adding 0.0 converts -0.0 to 0.0, so that equal values have equal bit patterns.
        block = np.add(X[start : start + HASH_BLOCK_SIZE], 0.0, dtype=float, order="C")
        bits = block.view(np.uint64)
        # The shift mixes in the high bits, since the low bits of round numbers are all 0.
        hashes.append((bits ^ (bits >> 32)) @ multipliers)
    return np.concatenate(hashes)


def make_hash_multipliers(count: int) -> Array:
    """Return ``count`` fixed random odd 64-bit integers."""
    return np.random.default_rng(0).integers(2**63, size=count, dtype=np.uint64) * 2 + 1


def hash_table_rows(table: Any, X: Array) -> Array:
    """Hash the rows of ``table``. Its numeric form ``X`` serves only where it loses nothing."""
    if sparse.issparse(table):
        bits = (table.data.astype(float) + 0.0).view(np.uint64)
        terms = (bits ^ (bits >> 32)) * make_hash_multipliers(table.shape[1])[table.indices]
        return np.diff(np.r_[np.zeros(1, np.uint64), terms.cumsum()][table.indptr])
    frame = convert_to_mixed_frame(table)
    if frame is None:
        return hash_rows(X)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def sample_rows(table: Any) -> Any:
    """Return about ``PROJECTION_SAMPLE_ROW_COUNT`` evenly spaced rows."""
    row_count = table.shape[0]
    step = max(row_count // PROJECTION_SAMPLE_ROW_COUNT, 1)
    return select_rows(table, np.arange(0, row_count, step))


def fit_sparse_projection(matrix: Any) -> Array:
    """Return the leading right singular vectors of ``matrix``, as (columns, components)."""
    count = min(SPARSE_COMPONENT_COUNT, *matrix.shape)
    _, singular_values, vectors = randomized_svd(matrix.astype(float), count, random_state=0)
    return vectors[singular_values >= singular_values[0] * 1e-6].T


def convert_to_strings(column: pd.Series) -> pd.Series:
    """Return ``column`` as strings, with "" for a missing value."""
    return column.astype(str).fillna("")


def is_text_column(column: pd.Series) -> bool:
    """Return whether ``column`` holds mostly distinct strings of several words."""
    if pd.api.types.infer_dtype(column, skipna=True) != "string":
        return False
    min_distinct_count = min(MAX_CATEGORIES, MIN_DISTINCT_TEXT_FRACTION * len(column))
    has_words = convert_to_strings(column).str.contains(r"\w\w\W*\s\W*\w")
    return bool(column.nunique() > min_distinct_count and has_words.mean() > 0.5)


@dataclass(frozen=True)
class TableEncoder:
    """Converts a result of ``standardize_table`` to floats. Numeric tables are unchanged.

    Attributes
    ----------
    projection : ndarray of shape (columns, components) or None
        Reduces a sparse matrix that is too large to densify.
    columns : FeatureEncoder or None
        Encodes the numbers and categories of a table with non-numeric columns, by position.
    texts : dict
        The vectorizer and the projection of each text column, by position.
    """

    projection: Array | None
    columns: FeatureEncoder | None
    texts: dict[int, tuple[TfidfVectorizer, Array]]

    @classmethod
    def fit(cls, table: Any) -> TableEncoder:
        """Return an encoder fitted to ``table``."""
        if sparse.issparse(table) and table.ndim == 2:
            row_count, column_count = table.shape
            if column_count > min(MAX_DENSIFIED_COLUMNS, MAX_DENSIFIED_CELLS / max(row_count, 1)):
                with translate_validation_errors():
                    return cls(fit_sparse_projection(sample_rows(table)), None, {})
        frame = convert_to_mixed_frame(table)
        if frame is None:
            return cls(None, None, {})
        texts = {}
        for index, (_, column) in enumerate(sample_rows(frame).items()):
            if is_text_column(column):
                vectorizer = TfidfVectorizer(sublinear_tf=True)
                weights = vectorizer.fit_transform(convert_to_strings(column))
                texts[index] = vectorizer, fit_sparse_projection(weights)
        others = frame.set_axis(range(frame.shape[1]), axis=1).drop(columns=list(texts))
        return cls(None, FeatureEncoder.fit(others), texts)

    def transform(self, table: Any) -> Array:
        """Return a 2D array of float32 or float64, which can contain NaN."""
        if self.columns is not None:
            frame = pd.DataFrame(table).infer_objects()
            frame = frame.set_axis(range(frame.shape[1]), axis=1)
            blocks = [self.columns.impute(frame)]
            for index, (vectorizer, projection) in self.texts.items():
                blocks.append(vectorizer.transform(convert_to_strings(frame[index])) @ projection)
            table = np.hstack(blocks)
            if not table.shape[1]:
                raise InputError("X must have a column that varies between rows; all are constant.")
        elif self.projection is not None:
            table = table @ self.projection
        elif sparse.issparse(table):
            table = table.toarray()
        with translate_validation_errors():
            return check_array(table, dtype=[np.float64, np.float32], ensure_all_finite="allow-nan")
