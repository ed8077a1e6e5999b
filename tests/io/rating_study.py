"""A small study with every question type, for the tests of the workbooks and the widget."""

from dataclasses import replace

import pandas as pd
from PIL import Image

from subjlab import read_panel

ITEMS = ["007", "7", "=1+1", "'=x", "a,b", *(f"n{number}" for number in range(7))]
TEXTS = [
    '=HYPERLINK("x")',
    "<b>bold</b> & $5 to $10\nsecond line",
    "<r>not XML & unclosed</r>",
    "long " * 8000,
    None,
    *(f"Review {number}, 田中" for number in range(7)),
]
GENRES = [f"genre {number}, with a long name" for number in range(29)] + ["=2+2"]
TAGS = ["cat", "dog", "eel", "fox", "gnu", "hen", "owl", "yak"]
CODEBOOK = {
    "genre": {"type": "nominal", "levels": GENRES},
    "length": {"type": "continuous", "range": [0, 50]},
    "stars": {"type": "ordinal", "range": [1, 5]},
    "tags": {"type": "multilabel", "levels": TAGS, "separator": ";"},
    "tone": {"type": "ordinal", "levels": ["low", "medium", "high"]},
}
RATINGS = pd.DataFrame(
    {
        "item": item,
        "rater": rater,
        "genre": GENRES[(index + offset) % 3],
        "length": 1.25 * index + offset,
        "spam": "x" if index % 3 == 0 else None,
        "stars": 1 + (index + offset) % 5,
        "tags": "cat;dog" if index % 2 else TAGS[offset],
        "tone": ["low", "medium", "high"][(index + offset) % 3],
    }
    for index, item in enumerate(ITEMS)
    for offset, rater in enumerate(["ann", "bo"])
)


def read_study(*sources, **options):
    return read_panel([RATINGS, *sources], codebook=CODEBOOK, **options)


def build_content_panel(directory):
    """Return the study's panel with texts, and with images whose directory names their class."""
    panel = read_study()
    (directory / "malignant").mkdir()
    paths = [str(directory / "malignant" / f"{index}.png") for index in range(len(ITEMS))]
    for index, path in enumerate(paths):
        Image.new("RGB", (160, 120), (20 * index, 90, 160)).save(path)
    content = pd.DataFrame({"review": TEXTS, "photo": paths}, ITEMS).reindex(panel.items)
    return replace(panel, texts=content[["review"]], images=content[["photo"]])


def get_rater_scores(panel, rater):
    """Return ``{item: {variable: score}}``, without missing scores and unselected labels."""
    is_selected = panel.raters[panel.rater_indices] == rater
    names = [variable.name for variable in panel.variables]
    items = panel.items[panel.item_indices[is_selected]]
    assert items.is_unique
    return {
        item: {
            name: score
            for name, score in zip(names, scores.tolist(), strict=True)
            if pd.notna(score) and (score or "=" not in name)
        }
        for item, scores in zip(items, panel.scores[is_selected], strict=True)
    }
