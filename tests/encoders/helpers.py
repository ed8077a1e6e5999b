"""A tiny text encoder and a small study for it, built without a download."""

import numpy as np
import pandas as pd
from model2vec import StaticModel
from tokenizers import Tokenizer, models, pre_tokenizers

POSITIVE_WORDS = ["delicious", "friendly", "superb", "fresh"]
NEGATIVE_WORDS = ["awful", "rude", "stale", "greasy"]
NEUTRAL_WORDS = [f"dish{number}" for number in range(40)]


def build_text_encoder(directory, seed=0, dimension=24):
    """Save random word vectors in which the first dimension is the word's sentiment."""
    words = ["[UNK]", *POSITIVE_WORDS, *NEGATIVE_WORDS, *NEUTRAL_WORDS]
    vectors = np.random.default_rng(seed).normal(0, 0.3, (len(words), dimension))
    vectors[:, 0] += [2 * ((word in POSITIVE_WORDS) - (word in NEGATIVE_WORDS)) for word in words]
    vocabulary = {word: index for index, word in enumerate(words)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    StaticModel(vectors.astype("float32"), tokenizer).save_pretrained(directory)
    return directory


def make_reviews(item_count=120, seed=0):
    """Return texts, and each text's number of positive words, from 0 to 4."""
    rng = np.random.default_rng(seed)
    positive_counts = rng.integers(0, 5, item_count)
    texts = [
        " ".join(
            [
                *rng.choice(POSITIVE_WORDS, count),
                *rng.choice(NEGATIVE_WORDS, 4 - count),
                *rng.choice(NEUTRAL_WORDS, 4),
            ]
        )
        for count in positive_counts
    ]
    return pd.DataFrame({"item": range(item_count), "review": texts}), positive_counts


def make_ratings(truth, seed=0):
    """Return three raters' stars, from 1 to 5, for items whose ``truth`` is from 0 to 4."""
    rng = np.random.default_rng(seed)
    rows = [
        (item, rater, int(np.clip(round(value + 1 + rng.normal(0, 0.4)), 1, 5)))
        for item, value in enumerate(truth)
        for rater in ("ann", "bo", "cy")
    ]
    return pd.DataFrame(rows, columns=["item", "rater", "stars"])
