"""``assess``, agreement, rater reliability, and Dai's methods."""

lazy from subjlab.quality.candidates import select_biases, tabulate_predictions
lazy from subjlab.quality.dai_likelihood import compute_consistency, compute_likelihood
lazy from subjlab.quality.dai_qostd import cluster_panel_items
lazy from subjlab.quality.gold import select_gold_measure
lazy from subjlab.quality.rater_profiles import build_rater_profiles
lazy from subjlab.quality.verdicts import CandidateVerdict, RaterVerdict, StateVerdict

__all__ = [
    "build_rater_profiles",
    "CandidateVerdict",
    "select_gold_measure",
    "tabulate_predictions",
    "select_biases",
    "RaterVerdict",
    "StateVerdict",
    "cluster_panel_items",
    "compute_consistency",
    "compute_likelihood",
]
