"""Pages that need no other file, and no script."""

import base64
import warnings
from collections.abc import Callable
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recbole_ext.pages.tables import shown

_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"shown": shown, "zip": zip}
    return environment.get_template(template).render(content)


def picture(draw: Callable[[Any], None], height: float) -> str:
    """The address, for an img tag, of what `draw` puts on Matplotlib's axes."""
    drawn = svg(lambda figure: draw(figure.subplots()), height)
    return "data:image/svg+xml;base64," + base64.b64encode(drawn.encode()).decode()


def svg(draw: Callable[[Any], None], height: float = 3) -> str:
    """What `draw` puts on a Matplotlib figure. It may set another height."""
    # Matplotlib takes a second to import, which only pages should pay.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    file = BytesIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((7.5, height), layout="constrained")
        draw(figure)
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue().decode()
