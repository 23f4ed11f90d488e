import csv
import gzip
import io
import random
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from lightning_gx.data import tables
from lightning_gx.data.tables import read_table
from lightning_gx.errors import GXError

CLEAN = "id,name,area µm\n007,first,1.5\n008,second one,-20.25\n010,β,1300\n"
SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas with tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-20.25", '"-20,25"'),
    "thousands": CLEAN.replace("1300", '"1,300.00"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("id,name,area µm", "ID,Name,Area  \N{GREEK SMALL LETTER MU}m"),
    "stray spaces": CLEAN.replace(",", " , "),
    "space before quotes": CLEAN.replace(",first", ', "first"'),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Results of May, final\n\n" + CLEAN,
    "padded title": "Results,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "spaces": 'id name "area µm"\n007 first 1.5\n008 "second one" -20.25\n010 β 1300\n',
}


def write(text, name="table.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def assert_clean(table):
    assert table.text("id") == ["007", "008", "010"]
    assert table.text("name") == ["first", "second one", "β"]
    assert table.numbers("area µm").tolist() == [1.5, -20.25, 1300]
    assert len(table.columns) == 3


@pytest.mark.parametrize("expect", [(), ("id", None)])
@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_table(form, expect):
    assert_clean(read_table(write(SAVED_AS[form]), expect))


def test_gzip_with_a_suffix_in_capitals():
    Path("TABLE.CSV.GZ").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(read_table("TABLE.CSV.GZ"))


def test_a_table_on_a_later_sheet_is_pointed_out():
    book = openpyxl.Workbook()
    book.create_sheet().append(["id", "value"])
    book.save("later.xlsx")
    with pytest.raises(GXError, match="first sheet of later.xlsx is empty"):
        read_table("later.xlsx")


def test_gzip_and_xlsx():
    Path("table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(read_table("table.csv.gz"))
    book = openpyxl.Workbook()
    rows = [["A title"], [], ["id", "name", "area µm"], ["007", "first", 1.5], []]
    for row in [*rows, ["008", "second one", -20.25], ["010", "β", 1300]]:
        book.active.append(row)
    book.save("table.xlsx")
    table = read_table("table.xlsx")
    assert_clean(table)
    assert table.rows.tolist() == [4, 6, 7]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    table = read_table(write('Title\n\na,b,c\n1,2,3\n\n4,"two\nlines",6\n7,8\n9,10,11,,\n12,13,14\n'))
    assert table.rows.tolist() == [4, 6, 7, 8, 9]
    assert table.text("b") == ["2", "two\nlines", "8", "10", "13"]
    assert table.text("c") == ["3", "6", "", "11", "14"]


def test_expected_names_tell_the_header_from_a_title_of_the_same_width():
    table = read_table(write("Assay 4, final\nsmiles,y\nCCO,1\n"), ["SMILES"])
    assert (table.columns, table.text("y")) == (["smiles", "y"], ["1"])


def test_one_column():
    assert read_table(write("smiles\nCCO\n\nCCN\n")).text("smiles") == ["CCO", "CCN"]


def test_codes_and_missing_numbers():
    table = read_table(write("kind,size\nb,1\na,NA\nb,\nNA,4e1\n"))
    codes, values = table.codes("kind")
    assert (codes.tolist(), values) == ([0, 1, 0, 2], ["b", "a", "NA"])
    np.testing.assert_array_equal(table.numbers("size"), [1, np.nan, np.nan, 40])
    assert table.is_numeric("size") and not table.is_numeric("kind")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,c\n1,2\n", "no column 'b'. Its columns are: 'a', 'c'"),
        ("a,b,b\n1,2,3\n", "2 columns named 'b'"),
        ("a,b\n1,2\n3,many\n", "row 3, column 'b': 'many' is not a number"),
        ("a;b\n1;2,5\n3;x\n", "row 3, column 'b': 'x' is not a number"),
        ("a;b\n1;2,5\n3;0.5\n", "row 3, column 'b': '0.5' is not a number"),
        ("a\tb\n1\t7\n2\t1,234\n", "row 3, column 'b': '1,234' could be a decimal or hold a thousands"),
        ("a;b\n0,5;740\n2;1.885\n", "row 3, column 'b': '1.885' could be a decimal or hold a thousands"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: 3 cells under 2 headers"),
        ('a,b\n1,"2\n3,4\n5,6\n', "row 2: a quote is opened and not closed"),
        ('a,b\n"1,2\n3,4\n5,6\n', "row 2: a quote is opened and not closed"),
        ('a,b\n1,2\n"3,4\n5,6', "row 3: a quote is opened and not closed"),
        ("a,b\n", "no rows below its header"),
        ("", "is empty"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(GXError, match=message):
        read_table(write(text), ["a"]).numbers("b")


def test_another_column_can_settle_an_ambiguous_comma():
    assert read_table(write("a\tb\n0,5\t1,234\n")).numbers("b").tolist() == [1.234]
    assert read_table(write("a;b\n0.5;1.234\n")).numbers("b").tolist() == [1.234]
    assert read_table(write("a;b\n1;1.234,5\n2;2.000\n")).numbers("b").tolist() == [1234.5, 2000]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("plain_rows", [0, 5000])
def test_another_encoding_names_the_option(encoding, plain_rows):
    path = write("a,b\n" + "1,x\n" * plain_rows + "2,café\n", encoding=encoding)
    with pytest.raises(GXError, match="Set the option `encoding`"):
        read_table(path)
    assert read_table(path, encoding=encoding).text("b")[-1] == "café"


def test_files_that_cannot_be_read(monkeypatch):
    with pytest.raises(GXError, match="There is no file"):
        read_table("absent.csv")
    with pytest.raises(GXError, match="not an xlsx workbook"):
        read_table(write(CLEAN, "renamed.xlsx"))
    with pytest.raises(GXError, match="Save it as xlsx or CSV"):
        read_table(write(CLEAN, "old.xls"))
    with pytest.raises(GXError, match="not a known `encoding`"):
        read_table(write(CLEAN), encoding="utf-9")
    whole = gzip.compress((CLEAN + "".join(f"{i},x,{i * i}\n" for i in range(50_000))).encode())
    Path("cut.csv.gz").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(GXError, match=r"Cannot read cut\.csv\.gz"):
        read_table("cut.csv.gz")
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(GXError, match="over the limit"):
        read_table(write(CLEAN))


@pytest.mark.parametrize("seed", range(30))
def test_what_the_csv_module_writes_is_read_back(seed):
    rng = random.Random(seed)
    header = [f"c{index}" for index in range(rng.randint(2, 6))]
    words = ["007", "a,b", "x;y", 'say "hi"', "two words", "", "1,5", "=1+1", "é", "a\tb", "p|q"]
    rows = [[f"r{row}", *rng.choices(words, k=len(header) - 1)] for row in range(rng.randint(1, 30))]
    text = io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows([header, *rows])
    table = read_table(write(text.getvalue()), header[:1])
    assert [list(row) for row in zip(*map(table.text, header))] == rows


def test_real_exports(shared):
    islets = read_table(shared / "pancreas_imc/isletCells.txt.gz")
    expected = np.loadtxt(shared / "pancreas_imc/isletCells.txt.gz", skiprows=1)
    np.testing.assert_array_equal(np.stack([islets.numbers(name) for name in islets.columns], 1), expected)
    gland = read_table(shared / "pt1_glands/samples/img0_0_normal-features.xlsx")
    glands = read_table(shared / "pt1_glands/cells.csv.gz")
    assert (len(gland), len(glands)) == (35, 48_590)
    np.testing.assert_allclose(gland.numbers("nucleus: area"), glands.numbers("Nucleus: Area")[:35])
    assert len(read_table(shared / "moleculenet/HIV.csv")) == 41_127
