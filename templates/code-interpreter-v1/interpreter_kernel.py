"""An IPython extension: a sandbox's variables, fresh randomness, and tables and charts as data."""

import json
import math
import os
import random
import sys
from typing import Any

from interpreter_charts import describe_figure
from IPython.core.formatters import BaseFormatter

CELL_LIMIT = 1_000_000

sandbox_variables: dict[str, str] | None = None
replaced: dict[str, str | None] = {}


def prepare(lasting: dict[str, str], passing: dict[str, str]) -> None:
    """Runs before each piece of code."""
    global sandbox_variables

    for name, value in replaced.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
    replaced.clear()
    # Every sandbox starts from the same snapshot of these generators.
    if sandbox_variables is None:
        random.seed()
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()
    if lasting != sandbox_variables:
        sandbox_variables = lasting
        os.environ.update(lasting)
    replaced.update({name: os.environ.get(name) for name in passing})
    os.environ.update(passing)


def describe_table(table: Any) -> Any:
    if table.size > CELL_LIMIT:
        return None
    split = json.loads(table.to_json(orient="split", date_format="iso", default_handler=str))

    def exact(cell: Any, rounded: Any) -> Any:
        """to_json rounds floats, so those come from the table itself."""
        cell = cell.tolist() if hasattr(cell, "tolist") else cell
        if isinstance(cell, (list, tuple)) and isinstance(rounded, list):
            return list(map(exact, cell, rounded))
        if isinstance(cell, dict) and isinstance(rounded, dict):
            return dict(zip(rounded, map(exact, cell.values(), rounded.values()), strict=False))
        return cell if isinstance(cell, float) and math.isfinite(cell) else rounded

    def column(index: int) -> list[Any]:
        return list(map(exact, table.iloc[:, index], (row[index] for row in split["data"])))

    return {str(name): column(index) for index, name in enumerate(split["columns"])}


def describe_plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False)) if len(value) <= CELL_LIMIT else None
    except (TypeError, ValueError):
        return None


class DataFormatter(BaseFormatter):  # type: ignore[misc]
    print_method = "_repr_berth_"
    _return_type = dict

    def pop(self, *_: Any) -> None:
        """matplotlib's inline backend would drop every formatter of figures when it starts."""


def load_ipython_extension(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    for kind in "berth/data", "berth/chart":
        formatters[kind] = DataFormatter(parent=shell.display_formatter, format_type=kind)
    for module in "pandas", "pandas.core.frame":
        formatters["berth/data"].for_type_by_name(module, "DataFrame", describe_table)
    formatters["berth/chart"].for_type_by_name("matplotlib.figure", "Figure", describe_figure)
    for plain in dict, list:
        formatters["application/json"].for_type(plain, describe_plain)
