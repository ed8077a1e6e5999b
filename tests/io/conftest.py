"""Fixtures for the tests of ``subjlab.io``."""

import pandas as pd
import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text, bytes or a dict of worksheets and returns the path."""

    def write_content(content, name="ratings.csv"):
        path = tmp_path / name
        if isinstance(content, dict):
            with pd.ExcelWriter(path) as writer:
                for sheet_name, table in content.items():
                    table.to_excel(writer, sheet_name=sheet_name, index=False)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
