import cv2
import numpy as np

from benchmarks.drawn_tree import CENTRE, RADIUS, SIDE, draw_tree
from fabc_dask.findings.anatomy import Anatomy
from fabc_dask.findings.drawing import round_disc
from fabc_dask.findings.examine import measure
from fabc_dask.findings.retina import Retina
from fabc_dask.report import explanation
from fabc_dask.report.overlay import COLOURS


def test_the_chosen_vessels_edges_are_drawn_in_zone_b_and_only_the_retina_is_shown():
    tree = draw_tree(0)
    photograph, area = cv2.cvtColor(tree.photograph, cv2.COLOR_GRAY2RGB), tree.fov.copy()
    area[: SIDE // 2 - 4 * RADIUS] = False
    anatomy, retina = (
        Anatomy(tree.types > 0, tree.types, round_disc(*tree.disc)),
        Retina(photograph, tree.types > 0, area),
    )
    picture = explanation.explain(retina, anatomy, measure(photograph, tree.fov, 0.98 * SIDE, anatomy))
    zoom = explanation.SIDE / 2 / explanation.SHOWN / RADIUS
    for trunk in (each for each in tree.trunks if abs(each.end - CENTRE) > 2.6 * RADIUS):
        colour = COLOURS[("artery", "vein")[trunk.type - 1]]
        for radii, is_drawn in (2.2, True), (1.6, False):
            edge = np.sign(trunk.end - CENTRE) * (radii * RADIUS + 0.5j * trunk.width) * zoom
            pixel = picture[
                round(edge.imag) + explanation.SIDE // 2, round(edge.real) + explanation.SIDE // 2
            ]
            assert (np.abs(pixel.astype(int) - colour).max() < 50) == is_drawn
    assert not picture[:100].any()

    nothing = Anatomy(np.zeros_like(area))
    assert (
        explanation.explain(retina, nothing, measure(photograph, tree.fov, SIDE, nothing)).shape
        == picture.shape
    )
