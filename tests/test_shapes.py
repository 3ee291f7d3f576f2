"""--shapes tables, as people and spreadsheets write them."""

import csv
import io
import random
import re

import pytest

from command import ROOT, flags
from spaces import planted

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
        (CLEAN.replace("4096", "4,096"), "shapes.csv:2: column 2: 4,096 may be one number"),
        ("m,n,k,batch\n64,4,096,128", "column 2: 4,096 may be one number; write 4096"),
        ("m,n,k,notes\n64,1,280,128,", "column 2: 1,280 may be one number"),
        ("m;n;k\n2,000;8;8", "m=2,000 could be 2000 or 2"),
        ("m,n,k,Batchh\n1,8,8,2", 'no field "Batchh"; did you mean batch?'),
        ("a,b2\n1,2", "no other heading names one"),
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


def keys(tune, contents, op="gemm"):
    """The key of each row, without the usual type and layout; and the warnings."""
    (tune.folder / "shapes.csv").write_text(contents)
    errors = tune.run("best", op, *flags(shapes="shapes.csv", gpu="L4"), status=1).stderr
    found = re.findall(rf"no winner for {op} (.*) on L4", errors)
    warnings = "\n".join(re.findall("^warning: .*", errors, re.MULTILINE))
    return [re.sub(" dtype=f32| layout=(nn|ncl)", "", key) for key in found], warnings


SMALL = "m=1 n=8 k=8"


@pytest.mark.parametrize(
    ("contents", "expected", "warning"),
    [
        (
            "m,n,k,bias\n1,8,8,TRUE\n1,8,8,no\n1,8,8,Y",
            [f"{SMALL} bias=1", SMALL, f"{SMALL} bias=1"],
            "",
        ),
        ("# a, b, c\n# d, e\n# f, g\nm;n;k\n1;8;8", [SMALL], ""),
        ('# 12" wide\nm;n;k\n1;8;8', [SMALL], ""),
        ('name;m;n;k\n12" a, b;1;8;8', [SMALL], ""),
        ('m,n,k\n  # decode\n\t# more\n"# a, b",,\n1,8,8 # qkv\n1,8,8,# out', [SMALL] * 2, ""),
        ("# m,n,k\n1,8,8", [SMALL], ""),
        ("m,n,k\n1,8,8\nm,n,k\n1,8,8", [SMALL] * 2, ""),
        ("| **m** | n | k |\n|---|:-:|--:|\n| 1 | 8 | 8 |", [SMALL], ""),
        ("name,m,n,k,notes,ms\na,1,8,8,first,2", [SMALL], 'the column "notes" is not read'),
        (",m,n,k\n0,1,8,8", [SMALL], "column 1 has no heading"),
        ("Layer,M,N,K,\nQK,1,8,8,", [SMALL], '"Layer" is not read'),
        ("m\tn\tk\n4,096\t32,000\t8", ["m=4096 n=32000 k=8"], ""),
        ("m;n;k\n1..4.096;32.000;1.000.000", ["m=1..4096 n=32000 k=1000000"], ""),
        ("B,M,N,K\n16, 1, 8, 8", [f"{SMALL} batch=16"], ""),
        ("B,M,N,K,batch\nx,1,8,8,2", [f"{SMALL} batch=2"], '"B" is not read'),
        (
            "M,N,K,DType,outdtype,scaleAB\n1,8,8,torch.bfloat16,torch.float32,False",
            [f"{SMALL} dtype=bf16 out_dtype=f32"],
            '"scaleAB" is not read',
        ),
        ("m,n,k,dtype,out_dtype\n1,8,8,double,np.float64", [f"{SMALL} dtype=f64"], ""),
        ('name,m,n,k\n#1 qkv,2,8,8\n"#2",1,8,8', [SMALL], "shapes.csv:2: this row starts with #"),
        ("m,n,k\n#2,8,8\n1,8,8", [SMALL], "shapes.csv:2: this row starts with #"),
        ("m\tn\tk\talpha\n1\t8\t8\t1,024", [SMALL], "alpha=1,024 is read as 1.024"),
    ],
)
def test_tables_as_people_save_them(offline, contents, expected, warning):
    found, warnings = keys(offline, contents)
    assert found == expected
    assert warning in warnings if warning else not warnings


def test_a_convolutions_ambiguous_cells_get_a_message(offline):
    found, warnings = keys(offline, "cin,cout,group,taps,length\n64,64,64,3,100", "conv1d")
    assert found == ["cin=64 cout=64 length=100 taps=3"]
    assert 'name it "groups"' in warnings
    found, warnings = keys(offline, 'length,taps,pad\n9000,3,"1,500"\n9000,3,1 024', "conv1d")
    assert [key.split(" ", 2)[2] for key in found] == [
        "pad_left=1 pad_right=500",
        "pad_left=1024 pad_right=1024",
    ]
    assert "write 1:500 for that, or 1500 for one" in warnings
    found, _ = keys(offline, "in_channels,length,kernel_size,padding\n2,90,3,1", "conv1d")
    assert found == ["cin=2 length=90 taps=3 pad_left=1 pad_right=1"]
    offline.write("shapes.csv", 'length,taps,pad\n9000,3,"1,024"')
    for words in (flags(shapes="shapes.csv"), flags(length=9000, taps=3, pad="1,024")):
        assert "pad=1,024 could be one number or two" in offline.refusal("best", "conv1d", *words)


def test_flags_take_sizes_as_people_type_them(offline):
    words = flags(m="1..4,096", n="32,000", k="1_024", bias="true", dtype="torch.half", gpu="L4")
    errors = offline.run("best", "gemm", *words, status=1).stderr
    assert "gemm m=1..4096 n=32000 k=1024 dtype=f16 layout=nn bias=1 on L4" in errors
    errors = offline.run("best", "gemm", *flags(m="2.000", n=1, k=1, gpu="L4"), status=1).stderr
    assert "m=2.000 is read as 2; if 2000 is meant" in errors


# The separator, and the marks for thousands and for decimals.
DIALECTS = [",,.", ", .", "\t,.", "\t.,", ";.,", "; ,", ";'.", "|,.", ";\u202f,"]


def saved(rows, dialect, draw):
    separator, thousands, decimal = dialect
    marks = str.maketrans({",": draw.choice([thousands, ""]), ".": decimal})
    out = io.StringIO()
    table = csv.writer(
        out, delimiter=separator, quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    )
    for row in rows:
        table.writerow(x if isinstance(x, str) else f"{x:,}".translate(marks) for x in row)
    return draw.choice(["", "# sizes, as of today; or so\n", "Sizes\n\n"]) + out.getvalue()


@pytest.mark.parametrize("seed", range(3 * len(DIALECTS)))
def test_no_dialect_is_misread(offline, seed):
    draw = random.Random(seed)
    sizes = [[draw.choice([8, 768, 2000, 4096, 32000, 1048576]) for _ in "mn"] for _ in range(5)]
    rows = [["M", "n", "K", "alpha"], *([m, n, 64, 0.25] for m, n in sizes)]
    found, warnings = keys(offline, saved(rows, DIALECTS[seed % len(DIALECTS)], draw))
    assert (found, warnings) == ([f"m={m} n={n} k=64" for m, n in sizes], "")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_replay_reads_tables_by_the_same_rules(offline, dialect):
    draw = random.Random(0)
    points = [(block, step) for block in (64, 512, 1024, 2048) for step in range(1, 9)]
    rows = [[block, step, draw.randrange(1, 40000) / 8] for block, step in points]
    offline.write(
        "clean.csv", "\n".join(",".join(map(str, x)) for x in [["block", "step", "time_us"], *rows])
    )
    indexed = [
        ["", "block", "step", "Time (us)", "notes"],
        *([i, *x, "ok"] for i, x in enumerate(rows)),
    ]
    (offline.folder / "saved.csv").write_text(saved(indexed, dialect, draw))
    clean, other = (
        offline.json("replay", f"{name}.csv", "--max-trials", 6) for name in ("clean", "saved")
    )
    assert clean | {"file": ""} == other | {"file": ""}
    assert clean["fraction_of_optimum"] < 1


def test_replay_takes_a_fenced_table_with_the_time_first_but_no_row_of_totals(offline):
    offline.write("clean.csv", "block,time_us\n64,3\n128,2\n256,5")
    offline.write("other.csv", "```csv\ntime_us,block\n3,64\n2,128\n5,256\n```")
    clean, other = (offline.json("replay", f"{name}.csv") for name in ("clean", "other"))
    assert clean | {"file": ""} == other | {"file": ""}
    offline.write("summed.csv", "block,time_us\n64,3\n128,2\nTotal,5")
    assert 'summed.csv:4: "Total" looks like a row of totals' in offline.refusal(
        "replay", "summed.csv"
    )


def test_equal_rows_are_tuned_once_and_each_is_reported(tune):
    tune.write("shapes.csv", "name,m,n,k,alpha\nq,8,8,8,1\nup,9,8,8,1\no,8,8,8,2\ndown,7,8,8,1")
    rows = tune.rows(*planted(tune, "none"), "--shapes", "shapes.csv")
    assert [(row["name"], row.get("same_as")) for row in rows] == [
        ("q", None),
        ("up", None),
        ("o", "q"),
        ("down", None),
    ]
    assert (rows[2]["config"], rows[2]["problem"]["alpha"]) == (rows[0]["config"], 2)
    assert tune.count("runs") == 3


def test_best_names_the_row_that_was_asked_for(tune):
    tune.run(*planted(tune, "none"), *flags(m=8, n=8, k=8))
    tune.write("shapes.csv", "name,m,n,k\nlarger,16,8,8")
    best = tune.json("best", "gemm", "--shapes", "shapes.csv")
    assert (best["match"], best["problem"]["m"]) == ("nearest", 8)
    assert (best["requested"]["name"], best["requested"]["problem"]["m"]) == ("larger", 16)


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
