import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fabc_dask.boosting.binning import bin_values, find_edges


@given(
    arrays(
        np.float32, st.tuples(st.integers(1, 600), st.integers(1, 3)), elements=st.floats(-9, 9, width=32)
    ),
    st.sampled_from([2, 64, 256]),
)
def test_a_bin_counts_the_edges_strictly_below_the_value(values, bins):
    edges = find_edges([values[::2]], bins)
    expected = (edges[:, None, :] < values.T[:, :, None]).sum(axis=-1)
    np.testing.assert_array_equal(bin_values(values, edges), expected)


def test_bins_are_equally_full():
    values = np.random.default_rng(0).exponential(size=(25_600, 1)).astype(np.float32)
    assert np.ptp(np.bincount(bin_values(values, find_edges([values], 256))[0], minlength=256)) <= 2
