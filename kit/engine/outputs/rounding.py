"""Decide whether floating values differ by rounding, really differ, or cannot be told.

Each value is judged by its own type and size. Infinities and NaNs must be equal. A Python float counts as a float32 if
both sides' values fit in one and take more than nine digits to write. A printed decimal that is only off by one in its
last digit, of three or more, cannot be told.

As a fraction of the value, a difference is rounding up to the first figure, and real past the second: 3.7e-11 and 1e-9
for float64, 2.4e-5 and 1e-4 for float32, 9.8e-3 and 1e-2 for float16, and 3.9e-2 and 4e-2 for bfloat16 and coarser.
"""

import decimal
import enum
import math
import struct
import sys
from typing import Any, NamedTuple

import lazy_loader

np = lazy_loader.load("numpy")


class Gap(enum.IntEnum):
    ROUNDING = 0
    DOUBTFUL = 1
    REAL = 2


class Precision(NamedTuple):
    epsilon: float
    # The fraction of a size that rounding is not expected to pass, even over a long computation.
    limit: float

    @property
    def usual(self) -> float:
        """The fraction that leaves two thirds of the digits alike."""
        return float(self.epsilon ** (2 / 3))


DOUBLE, SINGLE = Precision(2**-52, 1e-9), Precision(2**-23, 1e-4)
HALF, COARSE = Precision(2**-10, 1e-2), Precision(2**-7, 4e-2)
# TF32 keeps float16's digits. Over a whole array, twelve convolutions in it differ by about a fifth of this.
TF32_ERROR = 5e-3
# One rounding error may be this many times another. It also takes this many values to show a column's size.
FEW = 16
# This many digits tell any two float32 values apart.
SINGLE_DIGITS = 9


def precision_of(dtype: str) -> Precision | None:
    """Return None for a type that does not round."""
    if not dtype.startswith(("float", "bfloat", "complex")):
        return None
    if dtype in ("float32", "complex64"):
        return SINGLE
    if dtype in ("float16", "complex32"):
        return HALF
    return COARSE if dtype.startswith(("bfloat", "float8", "float4")) else DOUBLE


def unequal(old: Any, new: Any) -> Any:
    if old.dtype.kind == "c":
        return unequal(old.real, new.real) | unequal(old.imag, new.imag)
    return (old != new) & ((old == old) | (new == new))


def relative_error(old: Any, new: Any) -> float:
    """Return the error of the values that differ. Equal ones, such as a mask, would only dilute it."""
    differs = unequal(old, new)
    was, now = _widened(old[differs]), _widened(new[differs])
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(was - now) / np.linalg.norm(was))


def of_arrays(old: Any, new: Any, precision: Precision, tf32: bool) -> Any:
    """Return the `Gap` of each value, for arrays of one shape."""
    differs = unequal(old, new)
    gaps = np.where(differs, Gap.REAL, Gap.ROUNDING).astype(np.int8)
    judged = differs & np.isfinite(old) & np.isfinite(new)
    was, now = _widened(old[judged]), _widened(new[judged])
    with np.errstate(all="ignore"):
        gap, size = np.abs(was - now), np.maximum(np.abs(was), np.abs(now))
        # Whole numbers add up exactly in any order, and rounding does not land on them when it has finer steps.
        if (was == was.round()).all() and (now == now.round()).all() and (FEW * precision.epsilon * size <= 1).all():
            return gaps
        if tf32 and precision == SINGLE and relative_error(was, now) < TF32_ERROR:
            precision = HALF
        rounded = gap <= precision.usual * size
        if rounded.all():
            return np.where(judged, np.int8(Gap.ROUNDING), gaps)
        # Cancellation leaves a small value with the error of large ones. It is believed only if those show it too.
        noisy = gap <= FEW * gap[rounded].max(initial=0)
        remainders = _remainders(was, now, ~rounded, precision)
        rounded |= noisy & (remainders | (gap <= precision.limit * (size + _peer_sizes(old, judged, size))))
        doubtful = remainders | (gap <= precision.limit * (size + noisy * size.mean()))
        if precision.epsilon <= SINGLE.epsilon:
            # The last bits of ordinary numbers beside it, as off the diagonal of a computed identity matrix.
            doubtful |= gap <= FEW * precision.epsilon * min(1, np.abs(old[np.isfinite(old)]).max())
    gaps[judged] = np.where(rounded, Gap.ROUNDING, np.where(doubtful, Gap.DOUBTFUL, Gap.REAL))
    return gaps


def _widened(values: Any) -> Any:
    return values.astype(np.result_type(values, np.float64))


def _peer_sizes(values: Any, chosen: Any, chosen_sizes: Any) -> Any:
    """Return, for each chosen value, the mean size of its row or column or channel, whichever is smallest."""
    sizes = np.nan_to_num(np.abs(_widened(values)), posinf=0)
    smallest = np.full(len(chosen_sizes), np.inf)
    for axis in range(values.ndim):
        others = tuple(other for other in range(values.ndim) if other != axis)
        counts = np.count_nonzero(sizes, axis=others, keepdims=True)
        means = np.where(counts >= FEW, sizes.sum(axis=others, keepdims=True) / counts, np.inf)
        smallest = np.minimum(smallest, np.broadcast_to(means, values.shape)[chosen])
    # With no row or column to go by, the median keeps a few huge values from speaking for the rest.
    typical = max(np.quantile(chosen_sizes, 0.5, method="lower"), min(1, chosen_sizes.mean()))
    return np.where(np.isfinite(smallest), np.minimum(smallest, chosen_sizes.mean()), typical)


def _remainders(old: Any, new: Any, chosen: Any, precision: Precision) -> Any:
    """Find what is left of large terms that cancel: it is near zero, and in most cases its last bits are unused."""
    size = np.maximum(np.abs(old), np.abs(new))
    is_small = chosen & (size <= FEW * precision.limit) & (precision.epsilon <= SINGLE.epsilon)
    step = 2.0 ** np.ceil(np.log2(FEW * precision.epsilon * size[is_small]))
    steps = np.array([old[is_small], new[is_small]]) / step
    return is_small & (2 * (steps == steps.round()).all(axis=0).sum() > is_small.sum())


def are_plainly_rounded(old: float, new: float) -> bool:
    """Answer the commonest case of `of_floats` without numpy, which takes long over one value."""
    is_single = _as_single(old) == old and _as_single(new) == new
    if (is_single and _digits(repr(old)) <= SINGLE_DIGITS) or (old.is_integer() and new.is_integer()):
        return False
    return math.isclose(old, new, rel_tol=(SINGLE if is_single else DOUBLE).usual)


def _as_single(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0]) if abs(value) < 2**127 else math.nan


def of_floats(old: Any, new: Any, tf32: bool) -> Any:
    """Return the `Gap` of each of Python's floats. One that came from `.item()` has only its tensor's precision."""
    with np.errstate(all="ignore"):
        fits = (old.astype(np.float32) == old) & (new.astype(np.float32) == new)
    rest = of_arrays(old, np.where(fits, old, new), DOUBLE, tf32)
    fits &= old != new
    new = np.where(fits, new, old)
    as_single = of_arrays(old, new, SINGLE, tf32)
    if any(_digits(repr(value)) > SINGLE_DIGITS for side in (old, new) for value in side[fits].tolist()):
        return np.maximum(rest, as_single)
    # A short number, such as a price, may fit by chance.
    with np.errstate(all="ignore"):
        is_near = np.abs(old - new) <= (TF32_ERROR if tf32 else FEW * SINGLE.epsilon) * np.abs(old)
    as_either = np.where(is_near & (as_single != Gap.REAL), Gap.DOUBTFUL, Gap.REAL)
    return np.maximum(rest, np.where(unequal(old, new), as_either, Gap.ROUNDING))


def of_printed(old: str, new: str, tf32: bool) -> Gap:
    """Return the `Gap` of two decimals, whose type is not known and whose last digit may have been rounded."""
    was, now = float(old), float(new)
    if was == now:
        # A `Decimal` can have more digits than a float.
        return Gap.ROUNDING if decimal.Decimal(old) == decimal.Decimal(new) else Gap.DOUBTFUL
    gap, size = abs(was - now), max(abs(was), abs(now))
    misses = [(abs(_as_single(float(text)) - float(text)), _last_place(text)) for text in (old, new)]
    print_as_single = any(miss for miss, _ in misses) and all(miss <= 0.51 * place for miss, place in misses)
    if are_plainly_rounded(was, now) or (print_as_single and gap <= FEW * SINGLE.epsilon * size):
        return Gap.ROUNDING
    may_have_flipped = max(_digits(old), _digits(new)) >= 3 and gap <= 1.01 * min(place for _, place in misses)
    # A mean of float32 values, taken in Python, has more digits than it has earned.
    may_be_derived = min(_digits(old), _digits(new)) >= sys.float_info.dig and gap <= FEW * SINGLE.epsilon * size
    if may_have_flipped or may_be_derived or (print_as_single and gap <= (TF32_ERROR if tf32 else SINGLE.limit) * size):
        return Gap.DOUBTFUL
    return Gap(int(of_floats(np.array(was), np.array(now), tf32)))


def _digits(number: str) -> int:
    return len(decimal.Decimal(number.removesuffix(".0")).as_tuple().digits)


def _last_place(number: str) -> float:
    return float(10.0 ** min(300, int(decimal.Decimal(number).as_tuple().exponent)))
