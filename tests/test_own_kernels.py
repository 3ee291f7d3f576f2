"""`tune kernel`: the shipped examples, and each way to give data and a reference."""

import re

import numpy as np
import pytest

from command import EXAMPLES, flags
from library import MISS, OK


def tune_example(tune, name, *settings):
    words = [word for setting in settings for word in ("--set", setting)]
    result = tune.json("kernel", "--space", EXAMPLES / name, *words, "--max-trials", 3)
    assert (result["status"], result["trials"]["wrong"]) == ("ok", 0)
    return result


def test_saxpy_is_stored_launched_compared_and_exported(tune, library):
    result = tune_example(tune, "saxpy.lua", "n=1003")
    assert result["gb_per_s"] == pytest.approx(12 * 1003e-3 / result["time_us"], rel=1e-4)
    assert result["floor_us"] > 0
    assert result["vendor"] is None

    x = np.arange(1003, dtype=np.float32)
    for problem, given, a in [
        ("n=1003", {}, 2.5),
        ("a=2 n=1003", {}, 2),
        ("n=1003", {"a": -1.0}, -1),
    ]:
        status, kernel = library.find(f"saxpy {problem}")
        y = library.upload(x)
        assert (status, library.launch(kernel, x=library.upload(x), y=y, **given)) == (OK, OK)
        assert (y.read() == (a + 1) * x).all()
    assert library.find("saxpy n=1004")[0] == MISS

    same = ("kernel", "--space", EXAMPLES / "saxpy.lua", "--set", "n=1003")
    assert tune.json("compare", *same)["config"] == result["config"]
    tune.env["PATH"] = f"{tune.write('bin/nvdisasm', '#!/bin/sh').parent}:{tune.env['PATH']}"
    (tune.folder / "bin/nvdisasm").chmod(0o755)
    assert tune.json("export", *same)["origin"] == "winner"
    assert (tune.folder / "kernel/kernel.cubin").read_bytes() == tune.query(
        "SELECT cubin FROM winners"
    )[0][0]


def test_the_reduction_serves_a_range_in_two_steps(tune, library):
    tune_example(tune, "reduce.lua", "n=1..3000")
    _, kernel = library.find("reduce n=1..3000")
    values, total = (
        library.upload(np.arange(3000, dtype=np.float32)),
        library.upload(np.zeros(1, np.float32)),
    )
    for n in (1, 129, 3000):
        assert library.launch(kernel, values=values, total=total, n=n) == OK, library.message
        assert total.read()[0] == n * (n - 1) // 2


def test_a_plain_cuda_file_may_leave_a_border_unwritten(tune, library):
    tune_example(tune, "stencil.lua", "width=50", "height=20")
    rough = np.random.default_rng(0).random((20, 50), np.float32)
    smooth = library.upload(np.full_like(rough, 7))
    _, kernel = library.find("stencil width=50 height=20")
    assert library.launch(kernel, smooth=smooth, rough=library.upload(rough)) == OK
    wanted = np.full_like(rough, 7)
    wanted[1:-1, 1:-1] = (
        rough[1:-1, 1:-1] + rough[:-2, 1:-1] + rough[2:, 1:-1] + rough[1:-1, :-2] + rough[1:-1, 2:]
    ) / 5
    np.testing.assert_allclose(smooth.read(), wanted, rtol=1e-6)


def test_an_own_sgemm_gets_the_built_in_checks_and_baseline(tune):
    result = tune.json(
        "gemm", *flags(space=EXAMPLES / "sgemm.lua", m=33, n=17, k=65, beta=1), "--max-trials", 3
    )
    assert result["trials"]["ok"] == 3
    assert result["vendor"]["name"].startswith("cuBLAS")


def scaling_space(tune, x="", reference="{ config = { error = 0 } }", more="", kind="f32"):
    """y += 3 * x + error, with the 3 in constant memory and y cleared by a memset."""
    tune.write("headers/factor.h", "#pragma once\n#define FIRST 0\n")
    tune.write(
        "scale.cu",
        """
        #include <factor.h>
        __constant__ float factor[1];
        template <typename T> __global__ void scale(const T *x, T *y) {
            y[threadIdx.x] += T(factor[FIRST]) * x[threadIdx.x] + T(@(error)) + OFFSET;
        }
        """,
    )
    space = f"""
        return {{
          name = "scale", options = {{ "-DOFFSET=0" }}, includes = {{ "headers" }}, {more}
          buffers = function() return {{
            {{ name = "x", type = "{kind}", count = 8, role = "in", {x} }},
            {{ name = "y", type = "{kind}", count = 8, role = "out" }} }} end,
          reference = {reference},
          families = {{ {{
            name = "only", template = "scale.cu", params = {{ {{ "error", {{ 0, 0.001, 1 }} }} }},
            launch = function() return {{
              {{ memset = "y", bytes = {32 if kind == "f32" else 64} }},
              {{ copy = constants("f32", {{ 3 }}), to = "factor", bytes = 4 }},
              {{ entry = "scale<{"float" if kind == "f32" else "long long"}>",
                 grid = 1, block = 8, args = {{ "x", "y" }} }} }} end }} }} }}
        """
    return "kernel", "--space", tune.write("scale.lua", space), "--strategy", "exhaustive"


def passing(tune):
    timed = tune.query("SELECT config FROM trials WHERE time_us IS NOT NULL")
    return sorted(config.split("=")[-1] for (config,) in timed)


@pytest.mark.parametrize("init", ['"x.npy"', "function(i) return i - 2 end"])
def test_data_and_reference_from_files_and_functions(tune, init):
    np.save(tune.folder / "x.npy", np.arange(-2, 6).reshape(2, 4))
    np.save(tune.folder / "y.npy", 3.0 * np.arange(-2, 6))
    result = tune.json(*scaling_space(tune, f"init = {init}", '{ files = { y = "y.npy" } }'))
    assert (result["rel_error"], passing(tune)) == (0, ["0"])


def test_a_stated_tolerance_decides(tune):
    tune.run(*scaling_space(tune, more="tolerance = { absolute = 0.01 },"))
    assert passing(tune) == ["0", "0.001"]


def test_large_integers_are_compared_to_the_last_bit(tune):
    x = 2**60 + np.arange(8)
    np.save(tune.folder / "x.npy", x)
    np.save(tune.folder / "y.npy", 3 * x + 1)
    tune.run(*scaling_space(tune, 'init = "x.npy"', '{ files = { y = "y.npy" } }', kind="i64"))
    assert passing(tune) == ["1"]


def test_without_a_reference_the_winner_is_labelled(tune):
    words = scaling_space(tune, reference='"none"')
    assert "UNVERIFIED" in tune.run(*words).stdout
    result = tune.json(*words)
    assert (result["status"], result["rel_error"]) == ("unverified", None)
    assert tune.json("list")["status"] == "unverified"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": 'init = "short.npy"'}, 'scale.lua:4: short.npy has 3 elements, but "x" has 8'),
        ({"x": 'init = "absent.npy"'}, "absent.npy: No such file"),
        (
            {"x": "init = function() return 0 / 0 end"},
            "scale.lua:6: the reference gives NaN at y[0]",
        ),
        ({"x": "init = function() end"}, "scale.lua:4: init must return a number"),
        ({"x": "align = 3"}, 'scale.lua:4: the align of "x"'),
        (
            {"reference": '{ files = { y = "short.npy" } }'},
            'scale.lua:6: files cannot be the reference while "x" is random',
        ),
        ({"reference": "{ config = { error = 5 } }"}, "scale.lua:6: the reference's config"),
        ({"reference": "nil"}, 'the space needs the field "reference"'),
    ],
)
def test_a_bad_harness_is_named(tune, options, message):
    np.save(tune.folder / "short.npy", np.zeros(3))
    words = scaling_space(tune, **options)
    assert message in tune.refusal(*words).replace(f"{tune.folder}/", "")


def test_a_float_that_is_used_as_a_size_is_told_how_to_be_one(offline):
    for name in ("saxpy.cu", "saxpy_reference.cu"):
        offline.write(name, (EXAMPLES / name).read_text())
    text = (EXAMPLES / "saxpy.lua").read_text()
    line = 1 + text[: text.index("problem =")].count("\n")
    words = "kernel", *flags(space="s.lua", arch="sm_80", max_trials=1), "--dry-run"
    offline.write("s.lua", re.sub(r"\bn = [^,]+,", "n = 1e6,", text, count=1))
    assert (
        f"s.lua:{line}: n is a float, which is passed at launch; for a size, write n = 1000000"
        in offline.refusal(*words)
    )
    for value, warns in [("1e6", True), ("1000000.0", False)]:
        offline.write("s.lua", re.sub(r"\ba = [\d.]+", f"a = {value}", text, count=1))
        assert ("write 1000000 for a size" in offline.run(*words).stderr) == warns
