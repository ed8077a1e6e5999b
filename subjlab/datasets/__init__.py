"""Built-in and simulated panels."""

lazy from subjlab.datasets.judges import simulate_judges
lazy from subjlab.datasets.loaders import load_labelled_dataset
lazy from subjlab.datasets.simulation import simulate_scores, simulate_varied_raters

__all__ = ["simulate_judges", "load_labelled_dataset", "simulate_scores", "simulate_varied_raters"]
