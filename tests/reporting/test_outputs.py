"""File references in notebook outputs."""

from nbformat.v4 import new_output

from subjlab.reporting.outputs import METADATA_KEY, format_caption, rename_file_references


def test_rename_file_references_leaves_caption_text_unchanged():
    caption = "See a.csv and <code>a.csv</code>."
    output = new_output(
        "display_data",
        {"text/html": format_caption(caption, "In full", "a.csv")},
        metadata={METADATA_KEY: {"files": ["a.csv"]}},
    )
    rename_file_references(output, {"a.csv": "a-2.csv"})
    assert output.data["text/html"] == format_caption(caption, "In full", "a-2.csv")
