"""Settings, sections and scans as instruments write them, and formats that are not tables."""

import gzip
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ppe_framework import InputError, list_tables, read_table
from ppe_framework.results.display.spreadsheets import write_csv
from ppe_framework.tables import load_table

X = 350 + 0.25 * np.arange(300)
COUNTS = np.random.default_rng(4).poisson(40, 300)
COLUMN = "".join(f"{count:7d}\n" for count in COUNTS)
MANY_SETTINGS = "".join(f"OPT{n}={n};    an option\n" for n in range(70))


def pairs(x=X, y=COUNTS, sign="\t"):
    return "".join(f"{a:.2f}{sign}{b}\n" for a, b in zip(x, y, strict=False))


def only_table(path):
    table = load_table(path)
    assert table.left_out == [] and len(list_tables(path)) == 1
    return np.column_stack([*table.numbers(table.names).values.values()])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("$SPEC_ID:\nsoil\n$MEAS_TIM:\n90 92\n$DATA:\n0 299\n", "$ROI:\n2\n10 30\n50 70\n"),
        ("$DATA:\n1 300\n", "$PRESETS:\nNone\n0\n0\n$MCA_CAL:\n3\n1.0E-1 2.0E-1 0.0E+0 keV\n"),
        ("$DATA:\n0 299\n", "$ROI:\n30\n" + "".join(f"{n} {n + 5}\n" for n in range(30))),
        (
            "<<SPECTRUM>>\nGAIN - 2\n<<CALIBRATION>>\nLABEL - keV\n20 5.9\n90 26.3\n<<DATA>>\n",
            f"<<END>>\n<<CONFIGURATION>>\n{MANY_SETTINGS}<<STATUS>>\nFast Count: 1234\n",
        ),
        ("[Setup]\nLive=60\n[Calibration]\n0.1\n0.5\n[Spectrum]\n", "[Peaks]\n17\n81\n[End]\n"),
        ("TITLE\tsoil\nLIVE\t60\nREAL\t61\n", ""),
        ("Live time:\n600\nData:\n", "ROI:\n100 130\n300 340\n"),
        ("#LIVE\n600\n#DATA\n", "END\n"),
        ("LIVE TIME\n600\nREAL TIME\n605\nDATA\n", ""),
        ("Title\nsoil 7\nCalibration\n0.1 1.5\nSpectrum\n", ""),
        ("Live time: 60\n", "Dead time: 1.5\nGain = 2\n"),
    ],
)
def test_counts_between_sections_are_the_table(write, head, tail, end):
    found = only_table(write((head + COLUMN + tail).replace("\n", end)))
    assert found.tolist() == COUNTS[:, None].tolist()


@pytest.mark.parametrize("sign", ["\t", ",", ";", " "])
@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("TITLE\tfilm\nDELTAX\t0.25\nXUNITS\tnm\nFIRSTX\t350\nNPOINTS\t300\nXYDATA\n", ""),
        ("NPOINTS\t300\nYUNITS\tcounts\nXYDATA\n", "\n[Comments]\nSlit\t2\nLamp\tD2\n"),
        ("TITLE\tfilm\nGain\t3\nSlit\t0.5\nScans\t16\n", ""),
        ("NPOINTS\t300\n", ""),
        ("Points 300\n", ""),
        ("LIVE TIME\n600\nREAL TIME\n605\nDATA\n", ""),
        ("Gain\t3\nRange\t350\t425\nSlit\t0.5\nScans\t16\n\n", ""),
        ("Gain\t3\nSlit\t0.5\n", "END\nLamp\t1200\nBath\t21.5\n"),
        ("x\ty\n", "\n#### More\n" + "".join(f"Option{n}\t{n}\n" for n in range(60))),
        ("2021-03-02 10:00\nGain\t3\nSlit\t2\nXYDATA\n", "Lamp\t9\nBath\t21\nLid\t1\n"),
        ("Pixels: 300\n>>>>>Begin Data<<<<<\n", ">>>>>End Data<<<<<\n"),
        ("[Info]\nGain\t3\n[Axis]\n1\t2\n3\t4\n[Data]\nx\ty\n", "[Marks]\n360\t1\n370\t2\n"),
    ],
)
def test_settings_around_two_columns_are_not_rows(write, head, tail, sign):
    found = only_table(write((head + pairs() + tail).replace("\t", sign)))
    assert found.tolist() == np.c_[X, COUNTS].tolist()


@pytest.mark.parametrize("text", [f"blank\t299\n{pairs()}", f"COUNTS\n5\nFAIL\n{COLUMN}"])
def test_a_lone_value_that_may_be_data_is_not_passed_over(write, text):
    with pytest.raises(InputError, match=r"line [13]"):
        read_table(write(text), columns=[1])


def test_lines_keep_their_numbers_below_settings(write):
    with pytest.raises(InputError, match="line 304,"):
        read_table(write(f"Gain\t3\nSlit\t2\nXYDATA\n{pairs()}500\tbad\n"), columns=[1, 2])


@pytest.mark.parametrize(
    "text", [f"x\ty\nblank\t1\ncontrol\t2\n{pairs()}", f"x\ty\n{pairs()}blank\t1\ncontrol\t2\n"]
)
def test_labelled_rows_in_a_table_stay_rows(write, text):
    assert len(read_table(write(text))) == 302


@pytest.mark.parametrize(
    ("first", "second", "x"),
    [
        ("# Region: A\n# energy counts\n", "\n# Region: B\n# energy counts\n", X + 500),
        ("# energy counts\n", "# energy counts\n", X + 75),
        ("# energy counts\n", "\n# Decay\n# time signal\n", X + 500),
        ("#S 1 ascan\n#N 2\n#L th  det\n", "\n#S 2 ascan\n#N 2\n#L th  det\n", X),
        ("% scan 1\n", "% scan 2\n", X),
        ("# forward\n", "# reverse\n", X[::-1]),
        ("", "# Region 2\n# energy counts\n", X),
        ("# C1s\n", "# N1s\n", X + 500),
        ("Scan 1\n", "Scan 2\n", X),
        ("[Scan 1]\n", "[Scan 2]\n", X),
    ],
)
def test_scans_under_their_own_headings_are_separate_tables(write, first, second, x):
    path = write(first + pairs() + second + pairs(x[:200]))
    with pytest.raises(InputError, match="2 table"):
        read_table(path)
    assert len(read_table(path, table=1)) == 300
    assert read_table(path, table=2).iloc[:, 0].tolist() == x[:200].tolist()


@pytest.mark.parametrize(
    ("head", "remark", "x"),
    [
        ("# x y\n", "# lamp changed\n", X + 75),
        ("# x y\n", "# paused here\n", X + 500),
        ("# x y\n", "\n# lamp changed\n", X + 75),
        ("# bath 20.1\n# x y\n", "# bath 20.4\n", X + 75),
        ("# x y\n", "# 425.00\t38\n", X + 500),
        ("#START\n", "#PAUSE\n", X + 75),
        ("# A trial\nx\ty\n", "# the next day\n", X),
    ],
)
def test_a_remark_among_the_rows_ends_nothing(write, head, remark, x):
    assert len(only_table(write(head + pairs() + remark + pairs(x)))) == 600


JCAMP = "##TITLE=film\n##JCAMP-DX=5.01\n##YFACTOR={}\n##{}\n{}##END=\n"


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (JCAMP.format(1, "XYDATA=(X++(Y..Y))", "1 5 6 7\n4 8 9 7\n7 6 5 4\n"), "JCAMP"),
        (JCAMP.format(1, "XYDATA=(X++(Y..Y))", "1E5JJ%j\n5E6TKk\n"), "JCAMP"),
        (JCAMP.format(1, "XYDATA=(X++(Y..Y))", "1+5-6+7\n4+8+9-7\n"), "JCAMP"),
        (JCAMP.format(1, "PEAK TABLE=(XY..XY)", "1,5 2,6\n3,8 4,9\n"), "JCAMP"),
        (JCAMP.format(0.001, "XYPOINTS=(XY..XY)", pairs(sign=", ")), "JCAMP"),
        ("#FORMAT : EMSA/MAS\n#NCOLUMNS : 3\n#DATATYPE : Y\n1, 2, 3\n4, 5, 6\n", "EMSA"),
        ("quartz\nBANK 1 6 2 CONST 1000 2 0 0 STD\n 11 12 13\n 14 15 16\n", "GSAS"),
        ('{"y": [\n1,\n2,\n3\n]}', "JSON"),
        ('<?xml version="1.0"?>\n<y>\n1 2\n3 4\n</y>', "XML"),
        (gzip.compress(pairs().encode(), mtime=0), "gzip"),
    ],
    ids=lambda value: value if len(value) < 6 else "",
)
def test_a_format_that_is_no_table_is_refused_by_name(write, content, name):
    with pytest.raises(InputError, match=f"this is .*{name}"):
        read_table(write(content))


def test_jcamp_with_a_plain_point_on_each_line_is_a_table(write):
    path = write(JCAMP.format("1.0", "XYPOINTS=(XY..XY)", pairs(sign=", ")))
    assert only_table(path).tolist() == np.c_[X, COUNTS].tolist()


@pytest.mark.parametrize(
    ("rows", "is_advised"),
    [
        (["1,2"] * 20 + ["3,"] * 8, True),
        (["1,2"] * 20 + ["3,2..5"], True),
        (["1,2"] * 3 + ["3,"] * 20, False),
        (["1,2"] * 20 + ["3,4 mV"] * 8 + ["1,2"], False),
        (["1,2"] * 20 + ["3,4,5"] * 8 + ["1,2"] * 50, False),
    ],
)
def test_dropping_is_advised_only_for_stray_rows(write, rows, is_advised):
    with pytest.raises(InputError) as error:
        read_table(write("\n".join(["x,y", *rows])), columns=["x", "y"])
    assert ("drop" in str(error.value).rpartition("data.csv")[2]) == is_advised


def test_dropping_is_not_advised_for_the_heading_of_a_second_scan(write):
    path = write("".join(f"; range {n}\n_COUNTS\n{pairs(sign=' ')}" for n in (1, 2)))
    with pytest.raises(InputError, match=r"starts again there: [^-]*$"):
        read_table(path, columns=[1, 2])


def test_a_short_section_of_rows_like_the_data_is_a_table(write):
    assert len(list_tables(write(f"[Sample]\n{pairs()}[Blank]\n{pairs(X[:20])}"))) == 2


def test_our_own_csv_is_read_back_as_it_was(tmp_path):
    labels = ["+ATP", "-ATP", "=A1", "@home", "'+quoted", "'plain", "5'-UTR"]
    write_csv(pd.DataFrame({"set": labels, "+y": np.arange(7.0) ** 2}), path := tmp_path / "t.csv")
    assert read_table(path).to_dict("list") == {"set": labels, "+y": [n**2 for n in range(7)]}
    assert load_table(path).labels("set").tolist() == labels


def test_durations_before_the_start_are_negative(tmp_path, write):
    seconds, book = [-3690, -90, -0.5, 0, 30, 90_000], openpyxl.Workbook()
    for row in [("t", "y"), *((timedelta(seconds=one), 1.5) for one in seconds)]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path, columns=["t"])["t"].tolist() == seconds
    assert read_table(write("t,y\n-0:01:30,1\n0:00:10,2\n"), columns=["t"]).t.tolist() == [-90, 10]


@pytest.mark.parametrize("names", ["0,1,2", "0,400,450", "0,1"])
def test_names_that_are_all_numbers_are_not_taken_for_a_reading(write, names):
    more = ",0.25" * (names.count(",") - 1)
    rows = "".join(f"{t},{0.1 + t / 100:.2f}{more}\n" for t in range(8))
    with pytest.raises(InputError, match=r"line 1 .* names or a row"):
        read_table(path := write(f"{names}\n{rows}"))
    assert [len(read_table(path, header=line)) for line in (0, 1)] == [9, 8]


@pytest.mark.parametrize(
    "text", ["0,1\n1,0.37\n2,0.14\n3,0.05", "0,10,20\n1,6.1,12\n2,3.7,7\n3,2,4"]
)
def test_a_curve_may_start_at_whole_numbers(write, text):
    assert len(read_table(write(text))) == 4
