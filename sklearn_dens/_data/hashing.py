"""A 64-bit digest of each row, by which a model knows a row without keeping it.

Digests are stored, so this is part of the file format. They depend on the values
alone: not on the dtype, the kind of frame or the process.
"""

import hashlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .frames import column_numbers, columns_of, is_missing
from .labels import factorize_objects

Digests = NDArray[np.uint64]


def hash_rows(X: Any) -> Digests:
    """Return the digest of each row of an array or a frame."""
    digests = np.zeros(len(X), dtype=np.uint64)
    for cells in columns_of(X):
        words = digests + _words(cells) + np.uint64(0x9E3779B97F4A7C15)
        # Two rounds of a multiplicative hash. Feeding the input forward makes the
        # whole many-to-one, so that it cannot simply be run backwards.
        digests = words
        for factor in np.array([0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64):
            digests = (digests ^ (digests >> np.uint64(31))) * factor
        digests ^= (digests >> np.uint64(31)) ^ words
    return digests


def _words(cells: np.ndarray) -> Digests:
    """Return a word for each cell: the bits of a number, or a digest of a label."""
    if cells.dtype.kind in "mM":
        cells = column_numbers(cells, "")[0]
    if cells.dtype.kind not in "biuf":
        labels, codes = factorize_objects(cells)
        return np.array(list(map(_word, labels)), dtype=np.uint64)[codes]
    numbers = cells.astype(np.float64) + 0.0  # -0 is 0
    words = np.where(numbers == numbers, numbers, np.nan).view(np.uint64)
    if cells.dtype.kind in "iu":  # beyond 2**53, with what rounding drops
        words += np.where(np.abs(numbers) > 2**53, cells % 2048, 0).astype(np.uint64)
    return words


def _word(label: Any) -> int:
    if is_missing(label):
        label = np.nan
    if isinstance(label, Real | np.bool_):
        is_long = isinstance(label, Integral) and abs(int(label)) < 2**63
        return int(_words(np.array([label], np.int64 if is_long else np.float64))[0])
    digest = hashlib.blake2b(str(label).encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), "little")
