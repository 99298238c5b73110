import numpy as np
import pandas as pd
import pytest

from mklearn.kernels import Gaussian, per_view
from mklearn.views import join_views, read_gmt

CLEAN = "TGF-β signalling\thttp://a.b/c, d\tTP53\tMYC\tEGFR\nSECOND\t\tKRAS\tMYC\nTHIRD\tna\tXIST\n"
SETS = {"TGF-β signalling": ["TP53", "MYC", "EGFR"], "SECOND": ["KRAS", "MYC"], "THIRD": ["XIST"]}


@pytest.fixture
def write(tmp_path):
    def write(text=CLEAN, encoding="utf-8"):
        (tmp_path / "sets.gmt").write_bytes(text.encode(encoding))
        return tmp_path / "sets.gmt"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\n\n \n\t\t\n"),
        ("\n", "\t\t\t\n"),
        ("MYC", "MYC\t\tMYC "),
        ("XIST\n", "XIST"),
        ("XIST\n", "XIST\nTHIRD\tagain\tXIST\n"),
        ("SECOND", '"SECOND"'),
        ("MYC", "MYC,1.0"),
        ("c, d", "c\u2028d"),
        ("c, d", "℃ µm ㎡ № 👩\u200d🔬"),
        ("http://a.b/c, d", '"an open quote'),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, encoding, old, new):
    assert list(read_gmt(write(CLEAN.replace(old, new), encoding)).items()) == list(SETS.items())


def test_what_is_present_is_used_and_the_rest_is_named(write):
    table = pd.DataFrame(np.eye(4), columns=["MYC", "KRAS", "TP53", "other"])
    for columns in (table, table.columns, list(table), np.array(list(table))):
        with pytest.warns(UserWarning, match='"THIRD" has no gene present'):
            sets = read_gmt(str(write()), columns)
        assert sets == {"TGF-β signalling": ["TP53", "MYC"], "SECOND": ["KRAS", "MYC"]}
        assert list(sets.coverage.values()) == [2 / 3, 1, 0]
        assert sets.dropped == ["THIRD"]
    assert read_gmt(write(), min_size=3).dropped == ["SECOND", "THIRD"]
    with pytest.raises(ValueError, match=r"View 'THIRD'.*empty"):
        per_view(Gaussian(), {"THIRD": []})


def test_a_file_without_descriptions_and_with_a_repeated_name(write):
    path = write("A\tTP53\tMYC\nA\tMYC\tKRAS\nA\tKRAS\tMYC")
    assert read_gmt(path, descriptions=False) == {"A": ["TP53", "MYC"], "A (2)": ["MYC", "KRAS"]}
    assert read_gmt(write("A\tMYC\tMYC\tMAX"), descriptions=True) == {"A": ["MYC", "MAX"]}


def test_case_is_ignored_only_if_that_finds_far_more_genes(write):
    mouse = read_gmt(write("A\t\tC3\tMYC\tKRAS\tTP53"), ["C3", "Myc", "Kras", "Trp53"])
    assert mouse == {"A": ["C3", "Myc", "Kras"]}
    fly = ["Dl", "N", "Ser", "wg", "hh"]
    assert read_gmt(write("\t".join(["A", "", "dl", *fly[1:]])), fly) == {"A": fly[1:]}


def test_genes_that_two_parts_share_need_a_part(write):
    rna = pd.DataFrame(np.eye(3), columns=["XIST", "MYC", "KRAS"]).rename_axis("sample")
    X, views = join_views({"rna": rna, "copies": rna[["MYC"]]})
    with pytest.raises(ValueError, match=r"'MYC' names 2 columns.*MYC \(copies\)"):
        read_gmt(write(), X.columns)
    for columns in (views["rna"], views.columns["rna"]):
        assert read_gmt(write(), columns)["SECOND"] == ["KRAS", "MYC (rna)"]
    with pytest.raises(ValueError, match="those of one part"):
        read_gmt(write(), views)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"columns": ["MYC", "KRAS", "MYC"]}, "'MYC' names 2 columns"),
        (CLEAN, {"columns": ["ENSG1", "ENSG2"]}, r'No gene of any set.*"TP53".*"ENSG1"'),
        (CLEAN, {"columns": [7157, 4609]}, "must be strings"),
        (CLEAN, {"min_size": 4}, "The largest has 3"),
        (CLEAN.replace("\t", ","), {}, "Line 1 of sets.gmt.*tabs"),
        ("A\tTP53\tMYC\nB\tMYC\tKRAS", {}, "'MYC' in the place of.*descriptions=False"),
        ("A\tTP53\tMYC", {"columns": ["MYC", "TP53"]}, "descriptions=False"),
        ("A\tg1\tg2\nB\tg3\tg4", {}, "descriptions=False"),
        ("\n", {}, "no gene sets"),
    ],
)
def test_a_fault_is_named(write, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_gmt(write(text), **options)
