"""The largest inputs that the readers take. docs/data.md states them."""

from recbole_ext.common.errors import DataError

# Characters in a text file, and bytes in Parquet and in a workbook. No cell is longer than its row.
LONGEST_ROW = 10_000_000
MOST_COLUMNS = 20_000
DEEPEST_NESTING = 100
# Python's parser needs hundreds of bytes for each character.
LONGEST_LITERAL = 1_000_000
# A spreadsheet may save all of its 1,048,576 rows, even if they are empty.
MOST_EMPTY_LINES = 2_000_000
LAST_SHEET_ROW = 2_000_000
LARGEST_WORKBOOK = 2**31
# Real tables shrink 3 to 50 times. Parquet stores a repeated text once, and so shrinks far more.
LARGEST_EXPANSION, LARGEST_PARQUET_EXPANSION = 200, 1000
FREELY_UNPACKED = 50_000_000


def check_width(name: object, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(
            f"{name} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}. Leave out those that you do "
            "not need. If there is a column for each item, write a row for each event instead."
        )


def check_expansion(
    name: object, packed: int, unpacked: int, remedy: str, times: int = LARGEST_EXPANSION
) -> None:
    if unpacked > max(FREELY_UNPACKED, times * packed):
        raise DataError(
            f"{name} unpacks to more than {FREELY_UNPACKED // 10**6} MB, and past the limit of {times:,} "
            f"times its own size. {remedy}"
        )
