"""Notebook outputs, notebook execution, and the HTML report."""

lazy from subjlab.reporting.actions import (
    list_batch_actions,
    list_candidate_actions,
    list_question_actions,
    list_rater_actions,
    list_recheck_actions,
)
lazy from subjlab.reporting.chapter import Chapter
lazy from subjlab.reporting.exercises import check_answer
lazy from subjlab.reporting.gold_summaries import summarize_candidates, summarize_gold
lazy from subjlab.reporting.methods_paragraph import format_methods_paragraph
lazy from subjlab.reporting.model_summaries import (
    summarize_model,
    summarize_required_ratings,
    summarize_retraining,
    summarize_scores,
)
lazy from subjlab.reporting.plots import (
    plot_bars,
    plot_heatmap,
    plot_intervals,
    plot_lines,
    plot_scatter,
)
lazy from subjlab.reporting.summaries import (
    format_estimate,
    summarize_next_batch,
    summarize_raters,
    summarize_recheck,
    summarize_states,
)

__all__ = [
    "list_batch_actions",
    "list_candidate_actions",
    "list_question_actions",
    "list_rater_actions",
    "list_recheck_actions",
    "summarize_model",
    "summarize_required_ratings",
    "summarize_retraining",
    "summarize_scores",
    "format_methods_paragraph",
    "summarize_candidates",
    "summarize_gold",
    "Chapter",
    "check_answer",
    "format_estimate",
    "plot_bars",
    "plot_heatmap",
    "plot_intervals",
    "plot_lines",
    "plot_scatter",
    "summarize_next_batch",
    "summarize_raters",
    "summarize_recheck",
    "summarize_states",
]
