"""Encode and scale features of any type and unit as input for a kernel."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.embeddings import find_embedding_blocks, is_embedding_feature
from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list

# Bounds the number of indicator columns per feature. Saved models depend on this value.
MAX_CATEGORIES = 50
# The range between these quantiles is a robust scale: about 4 standard deviations if normal.
ROBUST_SCALE_QUANTILES = (0.02, 0.98)
# Converts that range to about unit standard deviation. Saved models depend on this value.
STANDARD_DEVIATIONS_PER_SCALE = 4
# A scaled embedding has the total variance of this many features, whatever its dimension, so that
# it is comparable to a few numeric ones. Saved models depend on this value.
EMBEDDING_VARIANCE = 4

# Wider tables are projected onto principal components, which bounds the cost of distances.
MAX_UNPROJECTED_COLUMNS = 160
PROJECTION_COMPONENT_COUNT = 48
# Ranges and components are estimated from about this many evenly spaced rows, for speed.
RANGE_SAMPLE_ROW_COUNT = 2000
# The range excludes the most extreme 0.5% of values on each side, which may be outliers.
RANGE_QUANTILES = (0.005, 0.995)
# Values are clipped at this many ranges from the median, so that no outlier dominates a distance.
MAX_SCALED_MAGNITUDE = 3
# Far above floating-point noise, and far below the unit range of a feature.
JITTER_STANDARD_DEVIATION = 1e-5


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes categories, imputes missing values and scales, using the training rows only.

    Attributes
    ----------
    columns : list of str
        The name of each feature that varies in training.
    levels : list of list of str
        Each feature's categories; empty if it is numeric.
    center, scale : ndarray of shape (encoded columns,)
        The median and a robust range of each column of ``encode_columns``. An embedding has its
        mean, and one scale for all its dimensions, which preserves its geometry.
    """

    columns: list[str]
    levels: list[list[str]]
    center: Array
    scale: Array

    @classmethod
    def fit(cls, table: pd.DataFrame) -> FeatureEncoder:
        """Return an encoder fitted to ``table``, without its empty and constant columns."""
        columns: list[str] = []
        levels: list[list[str]] = []
        is_embedded = np.array([is_embedding_feature(name) for name in table.columns], bool)
        plain = table.loc[:, ~is_embedded].infer_objects()
        is_numeric = np.array(list(map(pd.api.types.is_numeric_dtype, plain.dtypes)), bool)
        numbers = plain.loc[:, is_numeric].to_numpy(float, na_value=np.nan)
        varies = np.zeros(len(is_numeric), bool)
        varies[is_numeric] = np.fmin.reduce(numbers, initial=np.inf) < np.fmax.reduce(
            numbers, initial=-np.inf
        )
        for index, name in enumerate(plain.columns):
            if varies[index]:
                columns.append(str(name))
                levels.append([])
            elif (
                not is_numeric[index]
                and (column := plain.iloc[:, index]).nunique(dropna=False) > 1
                and column.count()
            ):
                by_frequency = convert_to_levels(column).value_counts().index
                columns.append(str(name))
                levels.append(sorted(by_frequency[:MAX_CATEGORIES]))
        values = encode_columns(table, columns, levels)
        quantile = np.nanquantile if np.isnan(values).any() else np.quantile
        center, low, high = quantile(values, [0.5, *ROBUST_SCALE_QUANTILES], axis=0).reshape(3, -1)
        full_range = np.nanmax(values, axis=0) - np.nanmin(values, axis=0)
        scale = np.where(high > low, high - low, full_range)
        encoder = cls(
            columns=columns, levels=levels, center=center, scale=np.where(scale > 0, scale, 1)
        )
        for indices in find_embedding_blocks(table.columns).values():
            encoder = encoder._add_embedding(table.iloc[:, indices])
        return encoder

    def _add_embedding(self, block: pd.DataFrame) -> FeatureEncoder:
        """Return this encoder with the features of one embedding, unless they are constant."""
        values = convert_numeric_features(block)
        values = values[~np.isnan(values).any(axis=1)]
        if (values == values[:1]).all():
            return self
        deviation = np.sqrt(values.var(axis=0).sum() / EMBEDDING_VARIANCE)
        scale = np.full(block.shape[1], STANDARD_DEVIATIONS_PER_SCALE * deviation)
        offset = len(self.numeric_columns)
        return FeatureEncoder(
            columns=[*self.columns, *block.columns],
            levels=[*self.levels, *([] for _ in block.columns)],
            center=np.insert(self.center, offset, values.mean(axis=0)),
            scale=np.insert(self.scale, offset, scale),
        )

    @cached_property
    def embedding_blocks(self) -> dict[str, list[int]]:
        """The indices of each embedded column's features among the encoded columns."""
        return find_embedding_blocks(self.numeric_columns)

    @cached_property
    def input_columns(self) -> list[str]:
        """The names of the user's columns: ``columns``, with each embedding as one, at the end."""
        plain_names = [name for name in self.columns if not is_embedding_feature(name)]
        return [*plain_names, *self.embedding_blocks]

    @property
    def measured_columns(self) -> list[str]:
        """The ``input_columns`` that are numeric or embedded."""
        plain_names = [name for name in self.numeric_columns if not is_embedding_feature(name)]
        return [*plain_names, *self.embedding_blocks]

    def impute(self, table: pd.DataFrame) -> Array:
        """Return features in their own units, categories as 0/1 and NaN replaced by the median."""
        values = encode_columns(table, self.columns, self.levels)
        return np.where(np.isnan(values), self.center, values)

    def find_unseen_categories(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return a mask of the cells whose category did not occur in training.

        Features with ``MAX_CATEGORIES`` levels are omitted: their rare categories were dropped.
        """
        table = table.rename(columns=str)
        is_unseen = {
            name: (table[name].notna() & ~convert_to_levels(table[name]).isin(levels)).to_numpy()
            for name, levels in zip(self.columns, self.levels, strict=True)
            if 0 < len(levels) < MAX_CATEGORIES
        }
        return pd.DataFrame(is_unseen, table.index)

    @property
    def numeric_columns(self) -> list[str]:
        """The names of the numeric features, which are the first encoded columns."""
        return [name for name, levels in zip(self.columns, self.levels, strict=True) if not levels]

    def find_missing_cells(self, table: pd.DataFrame) -> Array:
        """Return a mask of shape (items, ``input_columns``)."""
        names = [name for name in self.columns if not is_embedding_feature(name)]
        names += [self.numeric_columns[block[0]] for block in self.embedding_blocks.values()]
        return table.rename(columns=str)[names].isna().to_numpy(bool)

    def scale_numeric_columns(self, table: pd.DataFrame) -> Array:
        """Return ``measured_columns`` in robust ranges from the median. NaN stays NaN.

        An embedding's value is its distance from the mean, as a relative excess over the typical.
        """
        names = self.numeric_columns
        values = encode_columns(table, names, [[] for _ in names])
        scaled = (values - self.center[: len(names)]) / self.scale[: len(names)]
        typical_distance = np.sqrt(EMBEDDING_VARIANCE) / STANDARD_DEVIATIONS_PER_SCALE
        distances = [
            np.linalg.norm(scaled[:, block], axis=1) / typical_distance - 1
            for block in self.embedding_blocks.values()
        ]
        is_plain = [not is_embedding_feature(name) for name in names]
        return np.column_stack([scaled[:, is_plain], *distances])

    @staticmethod
    def compress(scaled: Array) -> Array:
        """Convert the result of ``scale_numeric_columns`` to the units of ``transform``."""
        return np.arcsinh(STANDARD_DEVIATIONS_PER_SCALE * scaled)

    def transform(self, table: pd.DataFrame) -> Array:
        """Return features of about unit scale, with long tails compressed by arcsinh."""
        centered = self.impute(table) - self.center
        return np.arcsinh(STANDARD_DEVIATIONS_PER_SCALE * centered / self.scale)


def convert_to_levels(column: pd.Series) -> pd.Series:
    """Return categories as strings. The code 1 matches 1.0, as read from a column with NaN."""
    if pd.api.types.is_float_dtype(column):
        return column.astype(str).str.removesuffix(".0")
    return column.astype(str)


def encode_columns(table: pd.DataFrame, columns: list[str], levels: list[list[str]]) -> Array:
    """Return the numeric columns, then one 0/1 column per category, matching columns by name."""
    table = table.rename(columns=str)
    if missing := [name for name in columns if name not in table]:
        raise InputError(
            f"The features lack columns that the model needs: {format_name_list(missing)}."
        )
    duplicated = [name for name in table.columns[table.columns.duplicated()] if name in columns]
    if duplicated:
        raise InputError(
            f"The features have more than one column named {format_name_list(duplicated)}."
        )
    levels_by_name = list(zip(columns, levels, strict=True))
    numeric_names = [name for name, categories in levels_by_name if not categories]
    values = convert_numeric_features(table[numeric_names])
    indicators = [
        convert_to_levels(table[name]).to_numpy(object)[:, None] == np.array(categories, object)
        for name, categories in levels_by_name
        if categories
    ]
    return np.hstack([values, *indicators])


def convert_numeric_features(table: pd.DataFrame) -> Array:
    """Return ``table`` as floats. Raise ``InputError`` for a non-numeric or infinite cell."""
    for name, column in table.select_dtypes(exclude=["number", "bool"]).items():
        invalid = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
        if len(invalid):
            raise InputError(
                f"The feature {name} must be numeric, "
                f"but item {invalid.index[0]} has {invalid.iloc[0]!r}."
            )
    values = table.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        row_index, column_index = np.argwhere(np.isinf(values))[0]
        name, item = table.columns[column_index], table.index[row_index]
        raise InputError(
            f"The feature {name} is infinite for item {item}. Correct or remove the value."
        )
    return values


@dataclass(frozen=True)
class RangeScaler:
    """Scales numeric features by their range, imputes NaN, and projects very wide tables.

    Ranges, unlike standard deviations, do not magnify nearly constant features such as the corner
    pixels of an image.

    Attributes
    ----------
    center, scale : ndarray of shape (features,)
        The median and the range. The range of a constant feature is infinite, which maps it to 0.
    components : ndarray of shape (features, components) or None
        The principal axes, if there are more than ``MAX_UNPROJECTED_COLUMNS`` features.
    """

    center: Array
    scale: Array
    components: Array | None

    @classmethod
    def fit(cls, X: Array) -> RangeScaler:
        """Return a scaler fitted to a sample of the rows of ``X``."""
        sample = X[:: max(len(X) // RANGE_SAMPLE_ROW_COUNT, 1)].astype(float)
        sample = np.where(np.isnan(sample).all(axis=0), 0, sample)
        quantile = np.nanquantile if np.isnan(sample).any() else np.quantile
        minimum, center, maximum, low, high = quantile(
            sample, [0, 0.5, 1, *RANGE_QUANTILES], axis=0
        )
        full_range = np.where(maximum > minimum, maximum - minimum, np.inf)
        scale = np.where(high > low, high - low, full_range)
        scaler = cls(center=center, scale=scale, components=None)
        if X.shape[1] <= MAX_UNPROJECTED_COLUMNS:
            return scaler
        _, eigenvectors = np.linalg.eigh(np.cov(scaler.transform(sample).T))
        components = eigenvectors[:, ::-1][:, :PROJECTION_COMPONENT_COUNT]
        # The sign of an eigenvector is arbitrary, so fix it for reproducibility.
        components = np.where(components.sum(axis=0) < 0, -components, components)
        return replace(scaler, components=components)

    def transform_with_jitter(self, X: Array) -> Array:
        """Return the scaled rows, jittered so that no two distances tie, whatever the rounding."""
        scaled = self.transform(X)
        return scaled + np.random.default_rng(0).normal(0, JITTER_STANDARD_DEVIATION, scaled.shape)

    def transform(self, X: Array, dtype: type = float) -> Array:
        """Return the scaled, clipped and projected rows of ``X``, with NaN at the median."""
        scaled: Array = (X - self.center).astype(dtype, copy=False)
        scaled /= self.scale.astype(dtype)
        scaled[np.isnan(scaled)] = 0
        np.clip(scaled, -MAX_SCALED_MAGNITUDE, MAX_SCALED_MAGNITUDE, out=scaled)
        return scaled if self.components is None else scaled @ self.components.astype(dtype)
