"""Against numpy's own printing of a float32."""

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from woe_spark.binning.bins import Bins

FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)
CUTS = FLOATS | FLOATS.map(lambda x: float(str(np.float32(x)))) | st.floats(-1e40, 1e40)


@given(CUTS, st.sampled_from(["left", "right"]), st.booleans())
def test_a_float32_falls_where_the_number_that_it_shows_does(cut, closed, is_special):
    with np.errstate(over="ignore"):
        nearest = np.float32(cut)
        values = np.array([nearest, *np.nextafter(nearest, np.float32([-np.inf, np.inf]))])
    shown = pa.array([float(str(value)) for value in values])
    bins = Bins("number", (cut,), closed, special=((None, (repr(cut),)),) if is_special else ())
    expected = bins.assign(shown).tolist()
    assert bins.assign(pa.array(values)).tolist() == expected
    # A model that was fitted on float32 also knows its values once they are widened.
    assert bins.for_float32.assign(pa.array(values.astype(np.float64))).tolist() == expected
