"""What `kit.measure` finds."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from kit.base.errors import InputError
from kit.model.timeline import Timeline

NOT_A_DECORATOR = "measure is not a decorator. Leave the function as it is, and write kit.measure(lambda: f(x))."


@dataclass(repr=False)
class Measurement:
    """Times are seconds per call, sizes are MiB, and utilization is in percent. None was not measured."""

    time: float
    first_call: float
    event_time: float | None
    host_memory: float
    gpu_memory: float | None
    gpu_utilization: float | None
    calls: int
    samples: tuple[float, ...] = ()
    # How far each peak rose above what was in use at the start.
    host_memory_added: float = 0
    gpu_memory_added: float | None = None
    # The peak of what torch's allocator took from the GPU, in use or not.
    gpu_memory_reserved: float | None = None
    timeline: Timeline = field(default_factory=Timeline)
    # Among several functions: its time over the first one's, and the 95% interval of that.
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # Both host figures come from samples, which can miss a short spike.
    host_memory_is_lower_bound: bool = False
    # The types of the lazy objects inside the output, whose work is not in the times.
    lazy: tuple[str, ...] = ()

    def __repr__(self) -> str:
        from kit.report.measurements import as_text

        return as_text({"": self})

    def _repr_html_(self) -> str:
        from kit.report.measurements import as_html

        return as_html({"": self})

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NOT_A_DECORATOR)

    def __enter__(self) -> "Measurement":
        raise InputError("A with block takes no function. Write `with kit.measure() as m:`, and put the code inside.")

    def __exit__(self, *_: Any) -> None:
        """A with statement looks for this before it enters."""


class Measurements(dict[str, Measurement]):
    """Several functions' measurements, by name."""

    def __repr__(self) -> str:
        from kit.report.measurements import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from kit.report.measurements import as_html

        return as_html(self)
