import pandas as pd
import pytest

from subjlab import assess
from subjlab.core.panel import make_panel
from tests.quality.panels import FEATURES, SKILLED_RATINGS, UNRELIABLE_RATINGS


@pytest.fixture(scope="package")
def skilled_audit():
    """The audit of the skilled raters only."""
    return assess(make_panel(SKILLED_RATINGS, FEATURES))


@pytest.fixture(scope="package")
def mixed_audit():
    """The audit of the skilled and the unreliable raters."""
    return assess(make_panel(pd.concat([SKILLED_RATINGS, UNRELIABLE_RATINGS]), FEATURES))
