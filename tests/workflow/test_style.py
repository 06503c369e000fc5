"""Figures do not depend on the user's matplotlib settings."""

import matplotlib as mpl
import pytest

from shiftproof.plots import style

USER_SETTINGS = {
    "text.usetex": True,
    "font.family": "serif",
    "font.weight": "bold",
    "mathtext.fontset": "stix",
    "figure.dpi": 50,
    "savefig.bbox": "tight",
    "savefig.transparent": True,
    "pdf.compression": 0,
    "pdf.use14corefonts": True,
}


def render_figure(path, settings):
    with mpl.rc_context(settings):
        figure, (ax,) = style.panels(1, 1)
        ax.set_xlabel("size $n^2$")
        style.save_figure(figure, path)
    return path.read_bytes()


@pytest.mark.parametrize("name", ["figure.png", "figure.pdf"])
def test_saved_figure_with_user_settings_has_the_same_bytes(tmp_path, name):
    assert render_figure(tmp_path / name, USER_SETTINGS) == render_figure(tmp_path / name, {})
