"""Passes NumPy's values through `fanpipe.map`."""

import fanpipe
import numpy


def double(array):
    assert array.flags.aligned
    array *= 2
    return array


large = numpy.arange(1_000_000.0).reshape(1000, -1)
items = [large, large.T, large[::2, ::3], large[:2, :2], large.astype("i1"), numpy.zeros(0)]
for item, result in zip(items, fanpipe.map(double, items), strict=True):
    numpy.testing.assert_array_equal(result, item * 2, strict=True)
    assert result.flags.writeable

rows = fanpipe.map(lambda batch: numpy.outer(batch, [1, 2]), range(100), batch=16)
assert [row.tolist() for row in rows] == [[n, 2 * n] for n in range(100)]
