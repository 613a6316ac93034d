"""Splitting text into words."""

import polars as pl
from sklearn.feature_extraction.text import CountVectorizer

from riskmin.tables._frames import as_text

#: Scripts that put no space between words. Each of their characters counts as one.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def words_of(column: pl.Series) -> list[list[str]]:
    """Unlike Python's, Polars' idea of a word includes the marks that Indic scripts write vowels with."""
    text = as_text(column).fill_null("").str.normalize("NFC").str.to_lowercase()
    return text.str.extract_all(rf"[{UNSPACED}]|[\w&&[^{UNSPACED}]]+").to_list()


def counter(vocabulary: tuple[str, ...] | None) -> CountVectorizer:
    """For the result of `words_of`."""
    return CountVectorizer(analyzer=list, vocabulary=vocabulary, dtype=float)
