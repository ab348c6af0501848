"""Take apart tables, labelled arrays and images, whose plain array would lose their names and types."""

from __future__ import annotations

import sys
from typing import Any


def is_a(value: Any, module: str, *names: str) -> bool:
    """Ask without importing the module."""
    kinds = (getattr(sys.modules.get(module), name, None) for name in names)
    return any(isinstance(kind, type) and isinstance(value, kind) for kind in kinds)


def is_pandas_scalar(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    is_missing = pandas is not None and (value is pandas.NaT or value is getattr(pandas, "NA", None))
    return is_missing or is_a(value, "pandas", "Timestamp", "Timedelta", "Period", "Interval", "DateOffset")


def parts(value: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the name of the value's type and all that it holds, or None for a type that is not known here."""
    readers = (("pandas", _pandas), ("polars", _polars), ("pyarrow", _arrow), ("xarray", _xarray), ("PIL", _image))
    for library, reader in readers:
        if library in sys.modules and (taken_apart := reader(value)):
            return f"{library} {taken_apart[0]}", taken_apart[1]
    return None


def _pandas(value: Any) -> tuple[str, dict[str, Any]] | None:
    if is_a(value, "pandas", "DataFrame"):
        columns = {f"{i}:{name}": _column(value.iloc[:, i]) for i, name in enumerate(value.columns)}
        return "DataFrame", {**columns, "columns": value.columns, "index": value.index, "attrs": value.attrs}
    if is_a(value, "pandas", "Series"):
        return "Series", {**_column(value), "name": value.name, "index": value.index, "attrs": value.attrs}
    if is_a(value, "pandas", "MultiIndex"):
        return "MultiIndex", {"levels": [value.get_level_values(level) for level in range(value.nlevels)]}
    if is_a(value, "pandas", "Index"):
        return "Index", {**_column(value), "name": value.name, "freq": repr(getattr(value, "freq", None))}
    if is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return "array", _column(value)
    return None


def _column(column: Any) -> dict[str, Any]:
    dtype, array = column.dtype, getattr(column, "array", column)
    found: dict[str, Any] = {"dtype": str(dtype)}
    if is_a(dtype, "pandas", "CategoricalDtype"):
        return {**found, "categories": dtype.categories, "ordered": bool(dtype.ordered), "codes": array.codes}
    if is_a(dtype, "pandas", "DatetimeTZDtype"):
        return {**found, "values": array.asi8}
    if not is_a(dtype, "numpy", "dtype") and hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return {**found, "missing": array.isna(), "values": values}
    return {**found, "values": column.to_numpy()}


def _polars(value: Any) -> tuple[str, dict[str, Any]] | None:
    if is_a(value, "polars", "DataFrame"):
        return "DataFrame", {f"{i}:{column.name}": column for i, column in enumerate(value.get_columns())}
    if is_a(value, "polars", "Series"):
        present = value.drop_nulls()
        values = present.to_numpy() if str(value.dtype).startswith(("Float", "Int", "UInt")) else present.to_list()
        missing = value.is_null().to_numpy()
        return "Series", {"name": value.name, "dtype": str(value.dtype), "missing": missing, "values": values}
    return None


def _arrow(value: Any) -> tuple[str, dict[str, Any]] | None:
    if is_a(value, "pyarrow", "Table", "RecordBatch"):
        return "table", {f"{i}:{name}": value.column(i) for i, name in enumerate(value.schema.names)}
    if is_a(value, "pyarrow", "Array", "ChunkedArray"):
        types, present = sys.modules["pyarrow"].types, value.drop_null()
        is_number = types.is_integer(value.type) or types.is_floating(value.type)
        values = present.__array__() if is_number else present.to_pylist()
        return "array", {"dtype": str(value.type), "missing": value.is_null().__array__(), "values": values}
    return None


def _xarray(value: Any) -> tuple[str, dict[str, Any]] | None:
    if is_a(value, "xarray", "Variable"):
        return "Variable", {"dims": value.dims, "values": value.values, "attrs": value.attrs}
    if is_a(value, "xarray", "DataArray"):
        return "DataArray", {"name": value.name, "data": value.variable, "coords": _variables(value.coords)}
    if is_a(value, "xarray", "Dataset"):
        return "Dataset", {
            "data": _variables(value.data_vars),
            "coords": _variables(value.coords),
            "attrs": value.attrs,
        }
    return None


def _variables(arrays: Any) -> dict[Any, Any]:
    return {name: arrays[name].variable for name in sorted(arrays, key=str)}


def _image(value: Any) -> tuple[str, dict[str, Any]] | None:
    if not is_a(value, "PIL.Image", "Image"):
        return None
    pixels = sys.modules["numpy"].asarray(value) if "numpy" in sys.modules else value.tobytes()
    return "image", {"mode": value.mode, "size": value.size, "palette": value.getpalette(), "pixels": pixels}
