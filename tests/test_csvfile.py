import pytest

from sweep.csvfile import parse_csv, read_csv, spreadsheet_text
from sweep.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "case_id,score\nä,1.5\nb,-2\n",
        "\ufeffCase ID,SCORE\r\nä,1.5\r\nb,-2",
        "case_id,score\ra\u0308,1.5\rb,-2\r",
        "sep=;\ncase_id;score\nä;1,5\nb;\N{MINUS SIGN}2\n",
        "My study, day 2\n\n\tcase-id\tscore\t\n\tä\t1.5\t\n\t\t\t\n\tb\t-2.0\t\n",
        'rating , case_id\n"1,5", "ä"\nrating , case_id\n-2e0 , b\n',
    ],
)
def test_saved_forms_read_alike(tmp_path, text):
    (path := tmp_path / "a.csv").write_bytes(text.encode())
    sheet = read_csv(path, ["case_id", "score"], {"score": ["rating"]})
    rows = [(row["case_id"], sheet.number(row, "score")) for row in sheet.rows]
    assert rows == [("ä", 1.5), ("b", -2)]


@pytest.mark.parametrize(
    ("text", "value"),
    [("a,b\n1.234,1", 1.234), ("a;b\n1,234;0,5", 1.234), ("a;b\n0,234;1", 0.234)],
)
def test_three_decimals_read_where_the_file_settles_its_mark(text, value):
    sheet = parse_csv(text, "f", ["a", "b"])
    assert sheet.number(sheet.rows[0], "a") == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,234",1', "line 2.*may be 1.234 or 1234"),
        ("a;b\n1.234;0,5", "may be 1.234 or 1234"),
        ("a,b\nnan,1", "plain number"),
        ("a,b\n1e999,1", "plain number"),
        ("a,b\n,1", "'a' is empty"),
        ("a,b\n1,5,2", "more cells"),
        ('a,b\n1,"x\n2,y\n', "never closed"),
        ("a,b,A\n1,2,3", "two columns"),
        ("a,c\n1,2", r"no column 'b' \(found: a, c\)"),
        ("a,b\n", "no rows"),
        ("", "found: nothing"),
    ],
)
def test_what_is_unclear_is_refused(text, message):
    def first():
        sheet = parse_csv(text, "f", ["a", "b"])
        return sheet.number(sheet.rows[0], "a")

    with pytest.raises(InputError, match=message):
        first()


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("a\nä".encode("utf-16"))
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_csv(path, ["a"])


def test_formulas_become_text():
    assert [spreadsheet_text(text) for text in ("=1+1", "a=b")] == ["'=1+1", "a=b"]
