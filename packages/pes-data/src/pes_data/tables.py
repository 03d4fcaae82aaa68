"""Tables for spreadsheets and data-frame libraries."""

from pathlib import Path

import polars

from pes_data.atomic import atomic_path

_FORMULA_START = r"^([=+\-@\t\r])"


def write_table(path: str | Path, table: polars.DataFrame) -> None:
    """Write Parquet if the name ends in .parquet, and otherwise CSV."""
    with atomic_path(path) as temporary:
        if Path(path).suffix.lower() == ".parquet":
            table.write_parquet(temporary)
            return
        lists = [name for name, kind in table.schema.items() if kind.is_nested()]
        table = table.with_columns(polars.Series(n, map(str, table[n].to_list())) for n in lists)
        # An apostrophe keeps a spreadsheet from running the user's text as a formula.
        table = table.with_columns(polars.col(polars.String).str.replace(_FORMULA_START, "'${1}"))
        names = polars.Series(table.columns).str.replace(_FORMULA_START, "'${1}")
        table.rename(dict(zip(table.columns, names))).write_csv(temporary)
