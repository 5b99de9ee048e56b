"""A study as one HTML page that needs no other file."""

from base64 import b64encode
from io import BytesIO

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from lsc_rllib.report import plots, style
from lsc_rllib.report.ranking import Study, number, spell
from lsc_rllib.report.statistics import LEAST_SEEDS
from lsc_rllib.report.sweeps import sweeps


def html(study: Study) -> bytes:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("lsc_rllib", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": number, "spell": spell, "address": _address}
    with matplotlib.style.context(["default", style.SETTINGS]):
        page = pages.get_template("page.html")
        return page.render(study=study, plots=plots, sweeps=sweeps, least=LEAST_SEEDS).encode()


def _address(figure: Figure) -> str:
    picture = BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(picture.getvalue()).decode()}"
