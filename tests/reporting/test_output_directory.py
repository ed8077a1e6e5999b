"""``OutputDirectory`` preserves the user's files."""

from subjlab.reporting.output_directory import OutputDirectory


def test_write_file_preserves_symlink_target_and_input_file(tmp_path):
    link_target = tmp_path / "user_file"
    link_target.write_text("user content")
    directory = OutputDirectory(tmp_path / "out")
    assert directory.write_file("sheet.csv", "first") == "sheet.csv"
    assert directory.write_file("sheet.csv", "second") == "sheet.csv"
    (directory.root / "link.csv").symlink_to(link_target)
    assert directory.write_file("link.csv", "generated") == "link-2.csv"
    directory_with_input = OutputDirectory(directory.root, [directory.root / "sheet.csv"])
    assert directory_with_input.write_file("sheet.csv", "third") == "sheet-2.csv"
    assert (directory.root / "sheet.csv").read_text() == "second"
    assert link_target.read_text() == "user content"
