"""--shapes tables, as people and spreadsheets write them."""

import pytest

from command import ROOT, flags

CLEAN = "name,m,n,k,dtype,alpha\nbig,4096,16,8,f16,0.5\nsmall,1..8,16,8,f32,\n"


def read(tune, contents, *more):
    (tune.folder / "shapes.csv").write_bytes(
        contents if isinstance(contents, bytes) else contents.encode()
    )
    return (
        "space",
        "gemm",
        "--shapes",
        "shapes.csv",
        "--arch",
        "sm_80",
        "--config",
        "stages=2",
        *more,
    )


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("0.5", "0,5").replace("4096", "4.096"),
        "Shapes, December\n\n" + CLEAN.replace("\n", "\n,,,,,\n") + '# a note, "unclosed\n',
        CLEAN.upper().replace(",", " , "),
        CLEAN.replace("4096", '"4,096"').replace(",16,", ",16.0,").replace("f16", "float16"),
        CLEAN.replace("\n", ",\n").rstrip(),
    ],
)
def test_every_spelling_gives_the_same_problems(offline, contents):
    big, small = (row["problem"] for row in offline.rows(*read(offline, contents)))
    assert (big["m"], big["n"], big["dtype"], big["alpha"]) == (4096, 16, "f16", 0.5)
    assert (small["m"], small["dtype"], small["alpha"]) == ("1..8", "f32", 1)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "shapes.csv: the table is empty"),
        ("m,n,k\n", "shapes.csv: there are no rows"),
        (
            CLEAN.replace("dtype", "dtpye"),
            'shapes.csv:1: column 5: gemm has no field "dtpye"; did you mean dtype?',
        ),
        (CLEAN.replace("alpha", "M"), "shapes.csv:1: column 6: M comes twice"),
        (CLEAN.replace("4096", "4k"), "shapes.csv:2: column 2: m must be a whole number"),
        (CLEAN.replace("4096", "4,096"), "shapes.csv:2: column 5: dtype must be one of"),
        (CLEAN.replace("4096", "2.000"), "shapes.csv:2: column 2: m=2.000 could be 2000 or 2"),
        (CLEAN.replace("1..8", ""), "shapes.csv:3: n is given but m is not"),
        (CLEAN.replace("f32,", "f32,1,2"), 'shapes.csv:3: column 7: "2" is under no heading'),
        (CLEAN + "The end\n", "shapes.csv:4: the row gives no field"),
        (CLEAN + "Total,4097,32,16\n", 'shapes.csv:4: "Total" looks like a row of totals'),
        (CLEAN + '"open,1', "shapes.csv:4: a quote is never closed"),
        (b"PK\x03\x04\x00\x00", "shapes.csv: not a text file"),
    ],
)
def test_a_bad_table_gets_its_line_and_column(offline, contents, message):
    assert message in offline.refusal(*read(offline, contents))


def test_flags_fill_in_and_only_selects(offline):
    (row,) = offline.rows(*read(offline, CLEAN, "--only", "small", "--alpha", 3, "--layout", "tt"))
    assert (row["problem"]["alpha"], row["problem"]["layout"]) == (3, "tt")


def test_a_row_without_a_result_does_not_end_the_run(tune):
    tune.write("shapes.csv", "name,group,m,n,k,dtype\na,g,8,8,8,f32\nb,g,8,8,8,e4m3\nc,g,9,8,8,f32")
    rows = tune.rows(
        "gemm", *flags(shapes="shapes.csv", config="family=simt", max_trials=1), status=1
    )
    assert [(row["name"], row["group"], row["status"]) for row in rows] == [
        ("a", "g", "ok"),
        ("b", "g", "no_result"),
        ("c", "g", "ok"),
    ]
    assert rows[0]["speedup"] == pytest.approx(
        rows[0]["vendor"]["time_us"] / rows[0]["time_us"], rel=1e-4
    )
    assert [row["config"] for row in tune.rows("list")] == [rows[0]["config"], rows[2]["config"]]
    assert "g: geometric mean of 2 of 2" in tune.run("compare").stdout


def test_the_shipped_workloads_have_candidates(offline):
    table = ROOT / "spaces" / "workloads" / "gemm.csv"
    rows = offline.rows(
        "space",
        "gemm",
        "--shapes",
        table,
        "--arch",
        "sm_90a",
        "--only",
        "f32,tensor-small,tensor-ragged",
    )
    assert len(rows) == 21
    assert min(row["valid"] for row in rows) > 100
