import numpy as np
import pytest

from fabc_dask.anatomy.retina import Retina
from fabc_dask.methods.unet.method import in_style
from fabc_dask.store.models import load_model


@pytest.mark.parametrize(("style", "is_shared"), [(None, True), ("drive", False)])
def test_a_models_copy_is_shared_only_at_the_same_scale(eye, style, is_shared):
    found = in_style(load_model("unet"), style).segment(eye)
    alone, offered = (Retina.of(eye, found.fov, scaled=scaled) for scaled in (None, found.scaled))
    assert (offered.photograph is found.scaled.photograph) == is_shared
    assert np.array_equal(offered.photograph, alone.photograph)
    assert np.array_equal(offered.fov, alone.fov)
