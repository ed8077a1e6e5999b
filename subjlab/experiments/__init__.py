"""The papers' experiments, and learning curves of a panel."""

lazy from subjlab.experiments.claim_verdicts import (
    ClaimVerdict,
    summarize_claims,
    tabulate_verdicts_by_interpretation,
)
lazy from subjlab.experiments.claims import (
    DEFAULT_INTERPRETATION,
    compute_dai_evidence,
    compute_he_evidence,
    compute_rank_correlation,
    compute_ranking_evidence,
)
lazy from subjlab.experiments.dai_study import (
    evaluate_in_sample,
    list_consensus_pairs,
    list_rater_state_pairs,
    predict_held_out_logits,
    sample_pairs,
    shuffle_features,
)
lazy from subjlab.experiments.dai_tables import (
    average_aucs_by_round,
    average_aucs_by_state,
    compute_coverage_curves,
    compute_held_out_consistency,
    compute_round_aucs,
    estimate_weight_effect,
    tabulate_extreme_raters,
    tabulate_round_history,
)
lazy from subjlab.experiments.learning_curves import (
    FULL_SIZES,
    QUICK_SIZES,
    QueryMethod,
    average_curves_by_seed,
    compute_learning_curves,
    compute_queried_class_fractions,
    describe_datasets,
    select_accuracies,
    summarize_learning_curves,
)
lazy from subjlab.experiments.sample_size import (
    evaluate_item_subsamples,
    evaluate_rating_subsamples,
    tabulate_item_gains,
)

__all__ = [
    "DEFAULT_INTERPRETATION",
    "FULL_SIZES",
    "QUICK_SIZES",
    "ClaimVerdict",
    "QueryMethod",
    "average_aucs_by_round",
    "average_aucs_by_state",
    "average_curves_by_seed",
    "compute_coverage_curves",
    "compute_dai_evidence",
    "compute_he_evidence",
    "compute_held_out_consistency",
    "compute_learning_curves",
    "compute_queried_class_fractions",
    "compute_rank_correlation",
    "compute_ranking_evidence",
    "compute_round_aucs",
    "describe_datasets",
    "estimate_weight_effect",
    "evaluate_in_sample",
    "evaluate_item_subsamples",
    "evaluate_rating_subsamples",
    "list_consensus_pairs",
    "list_rater_state_pairs",
    "predict_held_out_logits",
    "sample_pairs",
    "select_accuracies",
    "shuffle_features",
    "summarize_claims",
    "summarize_learning_curves",
    "tabulate_extreme_raters",
    "tabulate_item_gains",
    "tabulate_round_history",
    "tabulate_verdicts_by_interpretation",
]
