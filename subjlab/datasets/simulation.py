"""Simulated panels with known truth: a clinic with graded scores and a crowd with named answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec
from subjlab.core.panel import Panel, make_panel
from subjlab.core.question_inference import infer_question
from subjlab.core.questions import QuestionType
from subjlab.core.validation import validate_number

# Each modality has one latent factor. The counts add up to the 71 features of Dai's study.
MODALITY_FEATURE_COUNTS = {"voice": 15, "face": 14, "tongue": 14, "pulse": 14, "posture": 14}
# Each state's prevalence, and the correlation of its degree with the latent factors.
CLINIC_STATES = {
    "fatigue": (0.50, 0.90),
    "stress": (0.45, 0.85),
    "poor sleep": (0.40, 0.80),
    "cold hands": (0.35, 0.85),
    "thirst": (0.30, 0.75),
    "headache": (0.30, 0.60),
    "low appetite": (0.25, 0.80),
    "dizziness": (0.25, 0.40),
    "back pain": (0.40, 0.00),
    "cough": (0.20, 0.70),
    "low mood": (0.20, 0.00),
    "swelling": (0.12, 0.70),
    "fever": (0.05, 0.60),
}
# Each rater's correlation with the true degree, and their leniency in standard deviations.
CLINIC_RATERS = {
    "doctor A": (0.92, 0.0),
    "doctor B": (0.85, -0.3),
    "doctor C": (0.70, 0.6),
    "doctor D": (0.10, 0.3),
}
# A feature has a loading of 1 on its modality's factor, plus small random loadings on all factors,
# so that the modalities are correlated.
LOADING_STD = 0.25
# The standard deviation of the part of a feature that no factor explains.
FEATURE_NOISE_STD = 0.7
# A score is the perceived degree above the state's threshold, on an integer scale from 0 to 10.
SCORE_POINTS_PER_STD = 3
MAX_SCORE = 10
# Rounding removes the last digits of the matrix product, which vary with the processor.
FEATURE_DECIMALS = 4
# The skills of ``simulate_varied_raters`` span nearly all of [0, 1], so that there is an order to
# recover. The leniencies are symmetric about 0.
VARIED_RATER_COUNT = 12
VARIED_SKILL_RANGE = (0.05, 0.95)
VARIED_LENIENCY_RANGE = (-0.6, 0.6)

CLINIC_SCALE = QuestionSpec(type=QuestionType.ORDINAL, range=(0, MAX_SCORE), present_above=0)


@dataclass(frozen=True)
class Simulation:
    """A simulated panel and its ground truth.

    Attributes
    ----------
    panel : Panel
        The simulated ratings, features and groups.
    truth : DataFrame
        Each item's true degree of each state; above 0 is present.
    raters : DataFrame
        The columns ``rater``, ``skill`` and ``leniency``.
    """

    panel: Panel
    truth: pd.DataFrame
    raters: pd.DataFrame


def simulate_clinic(
    item_count: int = 150,
    person_count: int = 32,
    *,
    raters: Mapping[str, tuple[float, float]] = CLINIC_RATERS,
    states: Mapping[str, tuple[float, float]] = CLINIC_STATES,
    random_state: int = 0,
) -> Simulation:
    """Simulate a study shaped like Dai's: repeated visits, 71 features, scores from 0 to 10.

    Both features and states are correlated within a person. A split that ignores the person
    therefore leaks, and appears to predict states that are independent of the features.

    Parameters
    ----------
    item_count, person_count : int
        The number of visits, and of the people among whom they are divided evenly.
    raters : mapping of name to (skill, leniency)
        Skill is the correlation of the perceived degree with the true degree. Leniency shifts the
        perceived degree, in standard deviations.
    states : mapping of name to (prevalence, signal)
        Signal is the correlation of the true degree with the best linear function of the latent
        factors of the features.
    random_state : int
        The seed.
    """
    rng = np.random.default_rng(random_state)
    person_indices = np.arange(item_count) % person_count

    def draw_grouped_normal(column_count: int) -> Array:
        """Draw standard normal columns, half of whose variance is between people."""
        person_effects = rng.normal(size=(person_count, column_count))[person_indices]
        visit_effects = rng.normal(size=(item_count, column_count))
        return (person_effects + visit_effects) / 2**0.5

    feature_names = [
        f"{modality}_{number}"
        for modality, feature_count in MODALITY_FEATURE_COUNTS.items()
        for number in range(1, feature_count + 1)
    ]
    factor_count = len(MODALITY_FEATURE_COUNTS)
    factors = draw_grouped_normal(factor_count)
    loadings = rng.normal(0, LOADING_STD, (factor_count, len(feature_names)))
    loadings += np.repeat(np.eye(factor_count), list(MODALITY_FEATURE_COUNTS.values()), axis=1)
    features = factors @ loadings + FEATURE_NOISE_STD * draw_grouped_normal(len(feature_names))

    prevalences, signals = np.array(list(states.values())).T
    directions = rng.normal(size=(factor_count, len(states)))
    explained = factors @ (directions / np.linalg.norm(directions, axis=0))
    degrees = signals * explained + np.sqrt(1 - signals**2) * draw_grouped_normal(len(states))
    thresholds = ndtri(1 - prevalences)

    item_ids = pd.Index([f"visit {number}" for number in range(1, item_count + 1)], name="item")
    scores_by_rater = {}
    for rater, (skill, leniency) in raters.items():
        noise = rng.normal(size=degrees.shape)
        perceived = skill * degrees + np.sqrt(1 - skill**2) * noise + leniency
        scores = np.ceil(SCORE_POINTS_PER_STD * (perceived - thresholds)).clip(0, MAX_SCORE)
        # np.ceil returns -0.0 for values between -1 and 0, which would print as "-0".
        scores_by_rater[rater] = pd.DataFrame(np.abs(scores), item_ids, list(states))
    panel = make_panel(
        pd.concat(scores_by_rater).swaplevel(),
        pd.DataFrame(features.round(FEATURE_DECIMALS), item_ids, feature_names),
        pd.Series(person_indices, item_ids),
        questions=[
            infer_question(name, pd.Series([], dtype=float), CLINIC_SCALE) for name in states
        ],
        notes=["The clinic is simulated: no person, doctor or score in it is real."],
    )
    rater_rows = [(rater, skill, leniency) for rater, (skill, leniency) in raters.items()]
    return Simulation(
        panel=panel,
        truth=pd.DataFrame(degrees - thresholds, item_ids, list(states)),
        raters=pd.DataFrame(rater_rows, columns=["rater", "skill", "leniency"]),
    )


def simulate_varied_raters(random_state: int = 0) -> Simulation:
    """Simulate a clinic of 12 raters with skills from 0.05 to 0.95 and unrelated leniencies.

    Parameters
    ----------
    random_state : int, default=0
        The seed.

    Returns
    -------
    Simulation
        The ``panel``, each item's true degrees in ``truth``, and each rater's skill and leniency
        in ``raters``.

    Examples
    --------
    >>> simulation = simulate_varied_raters()
    >>> len(simulation.panel.raters), simulation.raters.columns.tolist()
    (12, ['rater', 'skill', 'leniency'])
    """
    validate_number(random_state, "random_state", minimum=0, integer=True)
    rng = np.random.default_rng(random_state)
    skills = np.linspace(*VARIED_SKILL_RANGE, VARIED_RATER_COUNT)
    leniencies = rng.permutation(np.linspace(*VARIED_LENIENCY_RANGE, VARIED_RATER_COUNT))
    raters = {
        f"rater {number}": (skill, leniency)
        for number, (skill, leniency) in enumerate(zip(skills, leniencies, strict=True), 1)
    }
    return simulate_clinic(raters=raters, random_state=random_state)


def simulate_crowd(
    truth: Array, accuracies: Sequence[float] | Array, random_state: int = 0
) -> Array:
    """Return each rater's answer for each item, as an (items, raters) array of class codes.

    Rater ``r`` gives the class in ``truth`` with probability ``accuracies[r]``, and otherwise a
    uniformly random wrong class.
    """
    rng = np.random.default_rng(random_state)
    shape = (len(truth), len(accuracies))
    class_count = truth.max() + 1
    is_wrong = rng.random(shape) >= np.asarray(accuracies)
    class_offsets = np.where(is_wrong, rng.integers(1, class_count, shape), 0)
    return (truth[:, None] + class_offsets) % class_count


def simulate_scores(
    item_count: int = 300,
    rater_count: int = 8,
    ratings_per_item: int = 3,
    *,
    scale: tuple[int, int] = (1, 5),
    mean_fraction: float = 0.65,
    severity: float = 0.5,
    noise: float = 0.5,
    random_state: int = 0,
) -> Simulation:
    """Simulate a scoring panel with one question, ``score``, and six features.

    Parameters
    ----------
    item_count, rater_count, ratings_per_item : int
        The panel's size. Each item's raters are drawn at random.
    scale : (int, int)
        The lowest and the highest score. Scores are whole numbers.
    mean_fraction : float
        The position of the mean true score on the scale. Its standard deviation is a fifth of it.
    severity, noise : float
        The standard deviations of the raters' severities and of each rating's error, relative to
        that of the true scores.
    random_state : int
        The seed.

    Returns
    -------
    Simulation
        ``truth`` holds the true scores, and ``raters`` each rater's ``severity`` in scale points.

    Examples
    --------
    >>> simulate_scores(50).panel.questions[0].describe_states()
    'scored 1 to 5; a score above 3 counts as present'
    """
    rng = np.random.default_rng(random_state)
    low, high = scale
    unit = (high - low) / 5
    X = rng.normal(size=(item_count, 6))
    # The features explain 64% of the variance, part of it through an interaction.
    standardized = 0.6 * X[:, 0] + 0.4 * X[:, 1] + np.sqrt(0.12) * X[:, 2] * X[:, 3]
    truth = (
        low
        + mean_fraction * (high - low)
        + unit * (standardized + 0.6 * rng.normal(size=item_count))
    )
    severities = severity * unit * rng.normal(size=rater_count)
    severities -= severities.mean()
    items = np.repeat(np.arange(item_count), ratings_per_item)
    raters = rng.random((item_count, rater_count)).argsort(axis=1)[:, :ratings_per_item].ravel()
    scores = truth[items] - severities[raters] + noise * unit * rng.normal(size=len(items))
    names = np.array([f"rater {number + 1}" for number in range(rater_count)])
    ratings = pd.DataFrame({"score": scores.round().clip(low, high)}, [items, names[raters]])
    question = infer_question("score", ratings["score"], QuestionSpec(range=scale))
    panel = make_panel(
        ratings,
        pd.DataFrame(X.round(FEATURE_DECIMALS)).add_prefix("x"),
        questions=[question],
        notes=["The panel is simulated: no rater or score in it is real."],
    )
    return Simulation(
        panel=panel,
        truth=pd.DataFrame({"score": truth.clip(low, high)}, panel.items),
        raters=pd.DataFrame({"rater": names, "severity": severities}),
    )
