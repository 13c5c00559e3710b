import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from ichtriage.imaging.geometry import Plane, positions_mm, slab_ranges
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.imaging.stack import average_slab
from ichtriage.imaging.study import read_study
from ichtriage.inference.cnn3d import spline_resample
from tests.rig import studies


def tilted(degrees, z_mm, size=64):
    angle = np.radians(degrees)
    return Plane((0, 0, z_mm), (1, 0, 0), (0, np.cos(angle), -np.sin(angle)), 1, 1, size, size)


@given(st.floats(-30, 30), st.floats(0.3, 10))
def test_spacing_is_measured_along_the_normal_whatever_the_sign_of_the_tilt(degrees, step_mm):
    along = positions_mm([tilted(degrees, index * step_mm) for index in range(4)])
    assert np.diff(along) == pytest.approx(step_mm * np.cos(np.radians(degrees)))


@given(st.lists(st.floats(0.3, 10), max_size=200))
def test_every_slice_is_in_exactly_one_slab_of_under_five_millimetres(steps_mm):
    along = np.cumsum([0, *steps_mm])
    slabs = slab_ranges(along)
    assert [index for slab in slabs for index in slab] == list(range(len(along)))
    assert all(along[slab[-1]] - along[slab[0]] < 5 for slab in slabs)


@pytest.mark.parametrize(("step_mm", "slices"), [(0.5, 10), (0.625, 8), (1, 5), (2.5, 2), (5, 1)])
def test_thin_slices_make_slabs_of_five_millimetres(step_mm, slices):
    assert len(slab_ranges(np.arange(40) * step_mm)[0]) == slices


def test_tilted_thin_slices_are_averaged_along_the_normal():
    planes = [tilted(30, z_mm) for z_mm in (0, 2, 4)]
    slices = np.zeros((3, 64, 64), np.float32)
    for index, picture in enumerate(slices):
        picture[30 + index] = 90  # A sheet along the normal moves by one row each slice.
    hu, _ = average_slab(list(slices), planes)
    assert hu[31, 32] == pytest.approx(90, abs=1)


def test_the_matrix_resampling_equals_scipys_cubic_zoom():
    volume = np.random.default_rng(0).random((13, 40, 31))
    expected = ndimage.zoom(volume, (24 / 13, 16 / 40, 20 / 31), order=3)
    assert spline_resample(volume, (24, 16, 20)) == pytest.approx(expected, abs=1e-5)


@settings(max_examples=20)
@given(
    layout=st.fixed_dictionaries(
        dict.fromkeys(("transpose", "flip_rows", "flip_columns"), st.booleans())
    ),
    intercept=st.integers(-3000, 3000),
    sign=st.sampled_from([-1, 1]),
    multi_frame=st.booleans(),
    order=st.permutations(range(15)),
    split=st.integers(1, 14),
)
def test_however_a_head_is_encoded_ordered_or_split_the_stack_is_the_same(
    tmp_path_factory, decoder, layout, intercept, sign, multi_frame, order, split
):
    def stack(images):
        folder = studies.save(images, tmp_path_factory.mktemp("head"))
        found = read_study(sorted(folder.iterdir()), SeriesRules(), decoder)
        assert found.shortfall is None
        return found.whole_head().grey.astype(int)

    clean = studies.head(True, size=128, thickness_mm=10)
    images = studies.restored(
        studies.relaid(clean, **layout),
        lambda hu: (sign * (hu - intercept)).astype(np.int16),
        RescaleSlope=sign,
        RescaleIntercept=intercept,
    )
    images = [images[index] for index in order]
    if multi_frame:
        images = studies.enhanced(images[:split]) + studies.enhanced(images[split:])
    assert np.abs(stack(images) - stack(clean)).mean() < 0.05
