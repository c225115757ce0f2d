"""A row's digest depends on its values, and on nothing else."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_dens._data.hashing import hash_rows

ROWS = st.lists(
    st.tuples(
        st.integers(-3, 3) | st.integers(2**60, 2**60 + 3),
        st.sampled_from([0.0, -0.0, 0.5, 1.0, None]),
        st.sampled_from(["", "1", "a", None]),
    ),
    min_size=1,
    max_size=30,
)


@given(ROWS)
def test_rows_share_a_digest_just_if_they_are_equal(rows):
    digests = hash_rows(np.array(rows, dtype=object))
    expected = [[a == b for a in rows] for b in rows]
    assert_array_equal(digests == digests[:, None], expected)


@given(ROWS)
def test_the_kind_of_frame_changes_nothing(rows):
    columns = dict(zip("abc", map(list, zip(*rows, strict=True)), strict=True))
    expected = hash_rows(np.array(rows, dtype=object))
    for hold in pd.DataFrame, pl.DataFrame, pa.table:
        assert_array_equal(hash_rows(hold(columns)), expected)


def test_the_order_of_the_columns_counts():
    assert len(set(hash_rows(np.array([[1, 2], [2, 1], [0, 3], [3, 0]])))) == 4
