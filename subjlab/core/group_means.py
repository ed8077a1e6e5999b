"""Means and proportions whose standard errors treat each group of items as one sample."""

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.intervals import NORMAL_QUANTILE, compute_t_quantile


def compute_group_mean(values: Array, groups: Array) -> tuple[float, float, int]:
    """Return the mean, its cluster-robust standard error, and the number of groups.

    With one value in each group, this is the usual standard error. It is NaN for one group.
    """
    codes = np.unique(groups, return_inverse=True)[1]
    mean = float(values.mean()) if len(values) else np.nan
    totals = np.bincount(codes, values - mean)
    count = len(totals)
    variance = count / (count - 1) * (totals @ totals) / len(values) ** 2 if count > 1 else np.nan
    return mean, float(np.sqrt(variance)), count


def compute_group_mean_interval(values: Array, groups: Array) -> tuple[float, float, float]:
    """Return the mean and the bounds of its 95% t interval."""
    mean, standard_error, count = compute_group_mean(values, groups)
    half_width = float(compute_t_quantile(count)) * standard_error
    return mean, mean - half_width, mean + half_width


def compute_proportion_interval(hits: Array, groups: Array) -> tuple[float, float, float]:
    """Return a proportion and its 95% Wilson interval, at the groups' effective sample size."""
    mean, standard_error, count = compute_group_mean(hits.astype(float), groups)
    if not count:
        return np.nan, np.nan, np.nan
    size = float(count)
    if count < len(hits) and standard_error > 0:
        size = np.clip(mean * (1 - mean) / standard_error**2, count, len(hits))
    correction = NORMAL_QUANTILE**2 / size
    margin = np.sqrt(correction * mean * (1 - mean) + correction**2 / 4)
    low, high = (mean + correction / 2 + np.array([-margin, margin])) / (1 + correction)
    return mean, min(max(low, 0), mean), max(min(high, 1), mean)
