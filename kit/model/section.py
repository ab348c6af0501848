"""What a study adds to a report, as plain data. All its text is shown as text."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from kit.model.comparison import Comparison

Columns = dict[str, Literal["text", "label", "figure", "detail"]]


class Table(BaseModel):
    """A cell's second line is shown as a remark. A `detail` column is shown as a `figure` is."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    columns: Columns
    rows: list[list[str]]


class Plot(BaseModel):
    """`times` joins each series' points, whose y is seconds. `ratios` scatters them on log axes, with the margin.

    `curve` joins ratios over the values of a parameter. Where those are not numbers, x is a position in `labels`.
    """

    kind: Literal["times", "ratios", "curve"]
    x: str
    y: str
    series: dict[str, list[tuple[float, float]]]
    caption: str = ""
    labels: list[str] = []
    # For each series of a curve, the interval of each point.
    intervals: dict[str, list[tuple[float, float]]] = {}


class Section(BaseModel):
    """The parts that are given are shown in this order."""

    model_config = ConfigDict(extra="forbid")

    title: str = ""
    text: str = ""
    plot: Plot | None = None
    # Plotted and tabulated under these names, as the main comparisons are.
    comparisons: dict[str, Comparison] = {}
    table: Table | None = None
    remarks: list[str] = []
    # An https address, shown as a link.
    link: str = Field(default="", pattern=r"^(https://\S+)?$")
    # For the first screen: the answer to "What to do", and a headline in place of the verdict's.
    advice: str = ""
    headline: str = ""
