"""Copy a report's executed notebooks and figures into the repository, for ``make report``."""

import shutil
import sys
from pathlib import Path

from subjlab.reporting.output_directory import OutputDirectory

REPOSITORY_ROOT = Path(__file__).parent.parent


def copy_report_files(report: OutputDirectory) -> None:
    """Copy ``notebooks/`` and ``figures/``, and remove the figures that ``report`` lacks."""
    names = [name for name in report.list_files() if name.startswith(("notebooks/", "figures/"))]
    if modified_names := [name for name in names if not report.is_replaceable(name)]:
        sys.exit(f"{report.root / modified_names[0]} was modified. Move it, then run make report.")
    for path in (REPOSITORY_ROOT / "figures").glob("[0-9][0-9]_*"):
        if f"figures/{path.name}" not in names:
            path.unlink()
    for name in names:
        shutil.copyfile(report.root / name, REPOSITORY_ROOT / name)


if __name__ == "__main__":
    copy_report_files(OutputDirectory(sys.argv[1]))
