"""Paragraphs on the model: its answers, its scores, retraining and more items."""

import pandas as pd

from subjlab.core.intervals import compute_mean_interval
from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion, Question, list_states
from subjlab.core.text import format_count, format_name_list
from subjlab.models.abstention import ABSENT, PRESENT, UNSURE
from subjlab.models.classifier import PanelClassifier
from subjlab.models.evaluation import average_cases
from subjlab.quality.states import MIN_CLASS_COUNT
from subjlab.reporting.summaries import format_estimate, format_state_list

# AUCs are printed to three decimals, so a smaller change is not reported as an effect.
MIN_AUC_CHANGE = 0.001


def summarize_model(panel: Panel, answers: pd.DataFrame, model: PanelClassifier) -> str:
    """Report the model's held-out coverage and error rates, with their chance levels.

    Parameters
    ----------
    panel : Panel
        The panel on which the model was evaluated.
    answers : DataFrame
        The result of ``models.predict_held_out_answers``.
    model : PanelClassifier
        The model that is saved. It must be fitted unless ``answers`` is empty.

    Returns
    -------
    str
        The rates, or the reason that there are none.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.read_panel(pd.DataFrame({"item": [1, 2], "rater": "A", "pain": [0, 1]}))
    >>> summarize_model(panel, pd.DataFrame(), subjlab.PanelClassifier())
    'There is no model. Training and testing one needs at least a file of features.'
    """
    if answers.empty:
        has_features = panel.features.shape[1] > 0
        requirement = "ten unrelated rated items" if has_features else "a file of features"
        return f"There is no model. Training and testing one needs at least {requirement}."
    limit, zones = f"{100 * model.max_error:.4g}%", model.zones_.set_index("state")
    never = {
        PRESENT: zones.index[zones["present_above"] == 1],
        ABSENT: zones.index[zones["absent_below"] == 0],
    }
    if len(never[PRESENT]) == len(never[ABSENT]) == len(zones):
        return (
            f"The model answers “unsure” throughout: the data support no answer that is wrong at "
            f"most {limit} of the time. It still gives probabilities, and chapter 4 "
            "shows whether more ratings would help."
        )
    if (answers["answer"] == UNSURE).all():
        return (
            f"The saved model gives some answers within a limit of {limit} on errors. Test models "
            "that learnt from part of the items gave none, so their error is not measured."
        )
    # The chance-level error rate is the prevalence for ABSENT, and its complement for PRESENT.
    prevalence = answers.groupby("state")["label"].transform("mean")
    answers = answers.assign(chance=prevalence.where(answers["answer"] == ABSENT, 1 - prevalence))
    categorical_questions: list[Question] = [
        question for question in panel.questions if isinstance(question, NominalQuestion)
    ]
    is_graded = ~answers["state"].isin(list_states(categorical_questions))
    sentences = [f"Tested on items it had not seen, with a limit of {limit} on errors."]
    sentences += summarize_graded_answers(panel, answers[is_graded], never)
    sentences += summarize_categorical_answers(
        categorical_questions, answers[~is_graded], never[PRESENT]
    )
    return " ".join(sentences)


def summarize_scores(tally: pd.DataFrame) -> str:
    """Report the held-out error of the predicted scores, and the coverage of their intervals.

    Parameters
    ----------
    tally : DataFrame
        The result of ``models.tally_scores``.

    Returns
    -------
    str
        Empty if there is no ordered question.

    Examples
    --------
    >>> row = {"question": "stars", "rmse": 0.6, "chance_rmse": 1.2, "coverage": 0.9, "width": 2}
    >>> summarize_scores(pd.DataFrame([row]))  # doctest: +ELLIPSIS
    "It predicts the score of stars with an error of 0.60 points (a constant: 1.20). ..."
    """
    if tally.empty:
        return ""
    best = tally.loc[(tally["rmse"] / tally["chance_rmse"]).fillna(1).idxmin()]
    rank = f", the best of {len(tally)}," if len(tally) > 1 else ""
    return (
        f"It predicts the score of {best['question']}{rank} with an error of {best['rmse']:.2f} "
        f"points (a constant: {best['chance_rmse']:.2f}). Its 90% intervals held the panel's score "
        f"{tally['coverage'].mean():.0%} of the time."
    )


def format_error_rates(answers: pd.DataFrame) -> str:
    """Format the means of the columns ``wrong`` and ``chance``."""
    wrong, chance = (average_cases(answers[name], answers) for name in ("wrong", "chance"))
    return f"{wrong:.0%} are wrong (by chance: {chance:.0%})"


def summarize_graded_answers(
    panel: Panel, answers: pd.DataFrame, never: dict[str, pd.Index]
) -> list[str]:
    """Report coverage and error rates, without near-constant states, which inflate coverage.

    ``never`` holds the states on which the saved model cannot give each answer.
    """
    labels = answers.groupby("state")["label"]
    positive_count = labels.transform("sum")
    negative_count = labels.transform("size") - positive_count
    has_both_classes = (positive_count >= MIN_CLASS_COUNT) & (negative_count >= MIN_CLASS_COUNT)
    sentences = []
    if not has_both_classes.all():
        names = format_state_list(panel, answers["state"][~has_both_classes], 3)
        sentences.append(f"Nearly constant, so not counted: {names}.")
    answers = answers[has_both_classes]
    if answers.empty:
        return sentences
    coverage = average_cases(answers["answer"] != UNSURE, answers)
    sentences.append(f"It gives an answer {coverage:.0%} of the time.")
    for answer in (PRESENT, ABSENT):
        rows = answers[answers["answer"] == answer]
        if len(rows):
            count_text = format_count(len(rows), f"“{answer}” answer")
            sentences.append(f"Of {count_text}, {format_error_rates(rows)}.")
        if missing_states := set(answers["state"]) & set(never[answer]):
            names = format_state_list(panel, missing_states, 3)
            sentences.append(f"The saved model never says “{answer}” for {names}.")
    return sentences


def summarize_categorical_answers(
    questions: list[Question], answers: pd.DataFrame, unnamed_states: pd.Index
) -> list[str]:
    """Report coverage and error rate of PRESENT only: excluding one of many categories is easy."""
    if answers.empty:
        return []
    case_count = sum((answers["state"] == question.states[0]).sum() for question in questions)
    positives = answers[answers["answer"] == PRESENT]
    names = format_name_list(question.name for question in questions)
    missing_states = unnamed_states.intersection(answers["state"].unique())
    if len(missing_states) == answers["state"].nunique():
        return [f"For {names}, the saved model is never sure enough to name an answer."]
    if positives.empty:
        return [f"For {names}, only the saved model, with all the items, can name an answer."]
    sentences = [
        f"For {names}, it names an answer {len(positives) / case_count:.0%} of the time; "
        f"{format_error_rates(positives)}."
    ]
    if len(missing_states):
        sentences.append(f"The saved model never names {format_name_list(missing_states, 3)}.")
    return sentences


def summarize_retraining(state_aucs: pd.DataFrame) -> str:
    """Report the effect of retraining on held-out AUC, with a 95% interval over the states.

    Parameters
    ----------
    state_aucs : DataFrame
        The result of ``experiments.average_aucs_by_state``. Its columns are, in order, the AUCs
        of round 1, of the best round and of the recommended model, and the rejected fraction.

    Returns
    -------
    str

    Examples
    --------
    >>> summarize_retraining(pd.DataFrame())  # doctest: +ELLIPSIS
    'This could not be tested. ...'
    """
    if state_aucs.empty:
        return (
            "This could not be tested. It needs features, and a rater who called a state present "
            "on ten items and absent on ten."
        )
    means = state_aucs.groupby("state").mean()
    change, low, high = compute_mean_interval(means["best"] - means["round 1"])
    if low > MIN_AUC_CHANGE:
        effect = "helps"
    elif high < -MIN_AUC_CHANGE:
        effect = "does harm"
    else:
        effect = "makes no clear difference"
    first_auc, best_auc, recommended_auc, rejected_fraction = means.mean()
    return (
        f"Averaged over the published models, retraining {effect}: held-out AUC goes from "
        f"{first_auc:.3f} to {best_auc:.3f}, a change of {format_estimate(change, low, high)}. "
        f"Their own rule gave up on {rejected_fraction:.0%} of the fits. "
        f"The recommended model has {recommended_auc:.3f}; chance is 0.5."
    )


def summarize_required_ratings(table: pd.DataFrame) -> str:
    """Report the gain in AUC from more items, and the states on which the model lacks an answer.

    Parameters
    ----------
    table : DataFrame
        The result of ``experiments.tabulate_item_gains``.

    Returns
    -------
    str
        Empty if ``table`` is empty.

    Examples
    --------
    >>> row = {"state": "pain", "auc_at_half": 0.7, "auc_now": 0.8, "answers": "both"}
    >>> summarize_required_ratings(pd.DataFrame([row]))
    'Going from half of the items to all of them took mean held-out AUC from 0.70 to 0.80.'
    """
    if table.empty:
        return ""
    summary = (
        f"Going from half of the items to all of them took mean held-out AUC from "
        f"{table['auc_at_half'].mean():.2f} to {table['auc_now'].mean():.2f}."
    )
    incomplete_states = table["state"][table["answers"] != "both"]
    if incomplete_states.empty:
        return summary
    return (
        f"{summary} The model does not give both answers on {format_name_list(incomplete_states)}. "
        "These data cannot say how many more ratings that would take, or whether any number would "
        "do. Rate another batch and compare; if AUC stays level, try better features or a higher "
        "limit on errors."
    )
