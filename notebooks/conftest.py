"""Disable progress bars under nbval, because their output differs between runs."""

import os

os.environ["SUBJLAB_QUIET"] = "1"
