"""The panel, question types, feature encoding, and numerical and parallel utilities."""
