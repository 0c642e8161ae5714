"""A workbook's cells are read as a spreadsheet shows them."""

import pytest
from reading import convert, workbook, write, written

HEADER = ["user", "item", "rating"]


def converted(*rows, flags=(), **details):
    write({"in.xlsx": workbook(rows, **details)})
    return convert("in.xlsx", *flags)


@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        ([HEADER, ["a", "b", 4], ["a", "c", "=1+2"]], "C3"),
        ([HEADER, ["=D2", "=E2", "=F2"]], "A2"),
        ([["user", "item", "=D1"], ["a", "b", 4]], "C1"),
        ([["user", "item", "review"], ["a", "b", "=D2"]], "C2"),
    ],
)
def test_a_formula_with_no_stored_value_is_refused_and_cannot_be_skipped(capsys, rows, cell):
    assert converted(*rows, flags=["--skip_bad_rows"]) == 1
    assert f"cell {cell}" in (error := capsys.readouterr().err)
    assert "formula with no stored value" in error


def test_an_item_table_with_such_a_formula_is_refused(capsys):
    write({"in.csv": "user,item\na,b\n", "items.xlsx": workbook([["item", "price"], ["b", "=2*3"]])})
    assert convert("in.csv", "--items=items.xlsx") == 1
    assert "B2 (price)" in capsys.readouterr().err


def test_a_zero_is_no_value_in_a_workbook_that_asks_to_be_computed():
    rows, zero = [HEADER, ["a", "b", "=1-1"]], {"<v></v>": "<v>0</v>"}
    assert converted(*rows, edits=zero | {'fullCalcOnLoad="0"': 'fullCalcOnLoad="1"'}) == 1
    assert converted(*rows, edits=zero) == 0
    assert written() == ["a,b,0"]


def test_formulas_that_have_a_value_or_are_not_read_do_no_harm():
    rows = [["=TODAY()"], [*HEADER, "review", "other"], ["a", "b", "=1+2", "=T(1)", "=2*3"]]
    edits = {"1+2</f><v></v>": "1+2</f><v>3</v>", '<c r="D3"': '<c r="D3" t="str"'}
    assert converted(*rows, edits=edits) == 0
    assert written() == ["a,b,3,"]


@pytest.mark.parametrize(
    ("number", "number_format", "shown"),
    [
        (1, "00000", "00001"),
        (1234567, "00000", "1234567"),
        (1, "00000_);[Red]\\(00000\\)", "00001"),
        (1234, "000\\-000", "001-234"),
        (7, '"SKU-"0000', "SKU-0007"),
        (1234, "#,##0.00", "1234"),
        (7, '00" kg"', "7"),
        (7, '"$"0', "7"),
        (1.5, "000", "1.5"),
    ],
)
def test_an_id_keeps_the_zeros_that_its_format_shows(number, number_format, shown):
    assert converted(HEADER, ["a", number, 4], formats={"B2": number_format, "C2": "00"}) == 0
    assert written() == [f"a,{shown},4"]


@pytest.mark.parametrize("stored", ["NaN", "INF", "-inf", "1e999"])
def test_a_number_that_is_none_is_one_bad_row(capsys, stored):
    rows, edits = [HEADER, ["a", "b", 77], ["a", "c", 4]], {"<v>77</v>": f"<v>{stored}</v>"}
    assert converted(*rows, edits=edits) == 1
    assert "row 2: rating is" in capsys.readouterr().err
    assert converted(*rows, edits=edits, flags=["--skip_bad_rows"]) == 0
    assert written() == ["a,c,4"]


def test_an_error_cell_is_passed_on_as_its_text(capsys):
    assert converted(HEADER, ["a", "b", "#REF!"]) == 1
    assert "rating is '#REF!'" in capsys.readouterr().err


def test_an_error_cell_is_no_id_of_an_item_table(capsys):
    items = workbook([["item", "brand"], ["b", "Ace"], ["#REF!", "Zed"]])
    write({"in.csv": "user,item\na,b\n", "items.xlsx": items})
    assert convert("in.csv", "--items=items.xlsx") == 1
    assert "row 3: item is" in capsys.readouterr().err
