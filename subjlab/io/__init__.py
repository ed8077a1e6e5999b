"""Read tables into a panel, and write CSV."""

lazy from subjlab.io.csv_export import build_rating_sheet

__all__ = ["build_rating_sheet"]
