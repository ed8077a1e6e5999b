"""Weight each embedding as one block, against the other blocks and the plain features."""

from collections.abc import Callable, Sequence

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.kernels import compute_unit_distance_scale

# The candidate ratios of a block's share of the squared distance to the others' share. The
# extremes nearly remove one side. The even ratio is first, so that it wins a tie.
SHARE_RATIOS = (1, 1 / 4, 4, 1 / 32, 32)


def balance_blocks(
    X: Array,
    plain_weights: Array,
    blocks: Sequence[Sequence[int]],
    compute_error: Callable[[Array], float],
) -> Array:
    """Return a weight for each column of ``X``, equal within each of ``blocks``.

    The dimensions of an embedding mean nothing singly, so their geometry is kept. The columns
    outside ``blocks`` keep the proportions of ``plain_weights``, which is 0 inside them. Each
    block's share of the distance minimizes ``compute_error(weights)``, one block at a time.
    """
    parts = [plain_weights] if plain_weights.any() else []
    parts += [np.isin(np.arange(X.shape[1]), block).astype(float) for block in blocks]
    unit_parts = np.array([part * compute_unit_distance_scale(X * part) for part in parts])

    def combine_parts(shares: Array) -> Array:
        return np.sqrt(shares / shares.sum()) @ unit_parts

    shares = np.ones(len(parts))
    for index in range(1, len(parts)):
        is_adjusted = np.arange(len(parts)) == index
        other_share = shares[~is_adjusted].sum()
        candidates = [np.where(is_adjusted, ratio * other_share, shares) for ratio in SHARE_RATIOS]
        shares = min(candidates, key=lambda candidate: compute_error(combine_parts(candidate)))
    return combine_parts(shares)
