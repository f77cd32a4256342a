import datetime
from types import SimpleNamespace

import openpyxl
import pytest
import xlwt

from fabc_dask.errors import FabcError
from fabc_dask.sources.listing.manifest import read_manifest as open_manifest

CLEAN = "image,patient,note\nä/01.jpg,007,NA\n02.jpg,010,\n"
ROWS = [("ä/01.jpg", "007", "NA"), ("02.jpg", "010", "")]


def read_manifest(url):
    manifest = open_manifest(url)
    rows = list(manifest.rows)
    whole = {"rows": [tuple(cells) for _, cells in rows], "lines": [line for line, _ in rows]}
    return SimpleNamespace(**vars(manifest) | whole, locate=manifest.locate)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "list.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_manifest(str(tmp_path / "list.csv"))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Images\nSource,clinic 4\n\n" + CLEAN,
        CLEAN.replace("\n", ",,\n,,,\n"),
        CLEAN + "image,patient,note\nTotal,2,\n",
        '"image";"patient";"note"\n"ä/01.jpg";"007";"NA"\n"02.jpg";"010"',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, text):
    manifest = read(text)
    assert (manifest.columns, manifest.rows) == (("image", "patient", "note"), ROWS)


@pytest.mark.parametrize(
    ("last", "count"),
    [("Sum,b.jpg", 2), ("Total,IM0002", 2), ("Sum,12", 2), ("Total,1", 1), ("Total,1 image", 1), ("Sum,", 1)],
)
def test_a_last_row_is_a_total_only_if_it_names_no_image(read, tree, last, count):
    tree("12")
    assert len(read(f"surname,image\nLee,a.jpg\n{last}\n").rows) == count


def test_cells_in_a_workbooks_last_column_are_refused_unless_they_are_blank(tmp_path):
    workbook = openpyxl.Workbook()
    for row in range(1, 200):
        workbook.active.cell(row, 1, f"{row}.jpg" if row > 1 else "image")
        workbook.active.cell(row, 16384).number_format = "0.0"
    workbook.save(tmp_path / "list.xlsx")
    assert read_manifest(str(tmp_path / "list.xlsx")).rows[-1] == ("199.jpg",)
    for row in range(1, 200):
        workbook.active.cell(row, 16384, "x")
    workbook.save(tmp_path / "list.xlsx")
    with pytest.raises(FabcError, match="far outside its table, such as XFD"):
        read_manifest(str(tmp_path / "list.xlsx"))


def test_a_quoted_cell_may_span_lines(read):
    manifest = read('image,note\na.jpg,"dark,\nrepeated"\nb.jpg,\n')
    assert (manifest.rows[0], manifest.lines) == (("a.jpg", "dark,\nrepeated"), [2, 4])


def test_the_image_column_is_the_one_with_paths(read):
    assert read("Image,File Name,File Path\n1,a.jpg,2020/a.jpg\n").image_column == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("patient,eye\n1,L\n", "no column is named 'image'"),
        ("image,eye\n", "no rows"),
        ("image,eye,eye\na.jpg,L,R\n", "two columns are named 'eye'"),
        ("image,size\na.jpg,6,5\n", "row 2 has more cells"),
        ('image,note\na.jpg,"dark\nb.jpg,fine\n', "line 2 .*quotation mark"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04 cut short", "not a readable Excel workbook"),
    ],
)
def test_a_bad_manifest_is_named_with_its_cause(read, content, cause):
    with pytest.raises(FabcError, match=rf"list\.csv: .*{cause}"):
        read(content)


def test_paths_are_relative_to_the_manifest_however_they_were_typed(read, tree):
    root = tree("a b/Zu\u0308rich.jpg")
    locate = read(CLEAN).locate
    assert locate(".\\a\xa0b\\Z\xfcrich.jpg") == f"{root}/a b/Zu\u0308rich.jpg"
    assert [locate("/a/b.jpg"), locate("memory://a/b.jpg")] == ["/a/b.jpg", "memory://a/b.jpg"]


CELLS = [
    ("a.jpg", "General", "a.jpg"),
    ("007", "@", "007"),
    (123, "00000", "00123"),
    (123456, "000", "123456"),
    (12345, "000\\-0000", "001-2345"),
    (12, '"P"0000', "P0012"),
    (123456789012, "General", "123456789012"),
    (0.00654, "0.00", "0.00654"),
    (7, "0.00", "7"),
    (datetime.datetime(2021, 3, 4), "dd/mm/yyyy", "2021-03-04"),
    (datetime.datetime(2021, 3, 4, 9, 30), "dd/mm/yyyy hh:mm", "2021-03-04 09:30:00"),
    (True, "General", "TRUE"),
]
HEADER = ["image", *"abcdefghijk"]
SHOWN = [tuple(text for *_, text in CELLS), ("b.jpg", "007", *[""] * 10)]


def test_xlsx_cells_keep_their_zeros_dates_and_merges(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["A cover sheet"])
    sheet = workbook.create_sheet()
    sheet.append(HEADER)
    for column, (value, number_format, _) in enumerate(CELLS, 1):
        sheet.cell(2, column, value).number_format = number_format
    sheet.append(["b.jpg"])
    sheet.merge_cells("B2:B3")
    workbook.save(tmp_path / "list.xlsx")
    assert read_manifest(str(tmp_path / "list.xlsx")).rows == SHOWN

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "list.xlsx")
    with pytest.raises(FabcError, match="each list images"):
        read_manifest(str(tmp_path / "list.xlsx"))


def test_xls_cells_keep_their_zeros_dates_and_merges(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("list", cell_overwrite_ok=True)
    sheet.merge(1, 2, 1, 1)
    for column, (value, number_format, _) in enumerate(CELLS):
        sheet.write(0, column, HEADER[column])
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=number_format))
    sheet.write(2, 0, "b.jpg")
    workbook.save(tmp_path / "list.xls")
    assert read_manifest(str(tmp_path / "list.xls")).rows == SHOWN
