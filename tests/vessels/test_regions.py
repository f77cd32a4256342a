from fabc_dask.vessels.graph import Circle
from fabc_dask.vessels.regions import regions


def test_a_photograph_on_its_side_has_no_superior_or_inferior_region():
    disc = Circle(100 + 100j, 20)
    upright, sideways = (regions(disc, disc.centre + axis) for axis in (100 + 10j, 10 + 100j))
    assert upright.keys() - sideways.keys() == {"superior_temporal", "inferior_temporal"}
    assert "macula" in sideways
