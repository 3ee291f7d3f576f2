"""Kernels that were written for other tuners, their T1 files, and what spaces need for them."""

import itertools
import json
import math
import random

import numpy as np
import pytest
from ops.gemm import check_product

from command import flags
from library import MISS

HOPPER = "--dry-run", "--arch", "sm_90a"

GUARDED = """
    #ifndef kernel_tuner
    #define each 1
    #endif
    extern "C" __global__ void k(float *y) { *y = each; }
"""


def space(tune, source, family, buffer="", reference='"none"', grid="1"):
    tune.write("k.cu", source)
    text = f"""
        return {{ name = "mine", reference = {reference},
          buffers = function()
            return {{ {{ name = "y", type = "f32", count = 8, role = "out", {buffer} }} }} end,
          families = {{ {{ name = "f", template = "k.cu", {family},
            launch = function(c)
              return {{ {{ entry = "k", grid = {grid}, block = 1, args = {{ "y" }} }} }}
            end }} }} }}
        """
    return "kernel", "--space", tune.write("mine.lua", text)


def test_a_parameter_that_the_source_overrides_is_pointed_out(offline):
    params = 'params = { { "each", { 2, 4 } }, { "blocks", { 1, 2 } } }'
    said = offline.run(
        *space(offline, GUARDED, f"defines = true, {params}", grid="c.blocks"), *HOPPER
    ).stderr
    assert "k.cu:1: this tests for the macro kernel_tuner" in said
    assert ("parameter each of f changed no compiled code" in said, "blocks" in said) == (
        True,
        False,
    )
    words = space(offline, GUARDED, f'defines = "kernel_tuner", {params}', grid="c.blocks")
    assert "warning" not in offline.run(*words, *HOPPER).stderr


def test_kernel_tuners_macros_are_defined(offline):
    source = """
        static_assert(twice == 2 * each && grid_size_x == 3 && block_size_z == 1 && kernel_tuner);
        extern "C" __global__ void k(float *y) {
        #pragma unroll inner_loop_unroll_factor
            for (int i = 0; i < 8; i++) y[i] = i;
        }
    """
    family = 'params = { { "each", { 2 } }, { "inner_loop_unroll_factor", { 0, 1 } } }'
    family += (
        ', defines = "kernel_tuner", derive = function(c) return { twice = 2 * c.each, t = {} } end'
    )
    assert offline.json(*space(offline, source, family, grid=3), *HOPPER)["trials"]["ok"] == 2
    assert 'must be true or "kernel_tuner"' in offline.refusal(
        *space(offline, source, 'defines = "ktt"')
    )


def test_cub_compiles_and_a_macro_that_breaks_it_is_blamed(offline):
    source = """
        #include <cub/cub.cuh>
        extern "C" __global__ void k(float *y) { *y = cub::BlockReduce<float, 32>().Sum(*y); }
    """
    offline.run(*space(offline, source, "defines = true"), *HOPPER)
    words = space(offline, source, 'defines = true, params = { { "BLOCK_THREADS", { 32 } } }')
    assert "the macro BLOCK_THREADS breaks a header" in offline.refusal(*words, *HOPPER)


def test_partial_sums_have_a_check_of_their_own(tune):
    source = 'extern "C" __global__ void k(float *y) { y[blockIdx.x] = 12 / @(blocks); }'
    check = """init = 0, check = function(got, expected)
        local sum = 0
        for i = 1, #got do sum = sum + got[i] - expected[i] end
        return sum == 0, "the total is off by " .. sum end"""
    family, reference = 'params = { { "blocks", { 2, 4, 5 } } }', "{ config = { blocks = 2 } }"
    done = tune.run(*space(tune, source, family, check, reference, "c.blocks"), "--max-trials", 3)
    assert "within the space's own check" in done.stdout
    outcomes = tune.outcomes()
    assert [outcomes[blocks][0] for blocks in "245"] == ["ok", "ok", "wrong"]
    assert "y fails its check: the total is off by -2" in outcomes["5"][1]
    tune.db.unlink()
    for check, message in [("false", "the reference itself does not pass"), ("1", "true or false")]:
        buffer = f"check = function() return {check} end"
        assert message in tune.refusal(*space(tune, source, family, buffer, reference, "c.blocks"))
    assert "needs a reference" in tune.refusal(*space(tune, source, family, buffer))


def test_a_family_may_take_only_packed_matrices(tune, library):
    source = """
        extern "C" __global__ void product(const float *a, const float *b, float *c, float alpha) {
            float sum = 0;
            for (int i = 0; i < 8; i++) sum += a[blockIdx.x * 8 + i] * b[i * 8 + threadIdx.x];
            c[blockIdx.x * 8 + threadIdx.x] = alpha * sum;
        }
    """
    text = """return { op = "gemm", families = { { name = "f", template = "p.cu", %s
      launch = function(c, p)
        local args = { "a", "b", "c", f32(p.alpha) }
        return { { entry = "product", grid = 8, block = 8, args = args } }
      end } } }"""
    tune.write("p.cu", source)
    words = "gemm", *flags(m=8, n=8, k=8, space="p.lua")
    tune.write("p.lua", text % "")
    assert "`packed = true`" in tune.run(*words, status=1).stderr
    tune.write("p.lua", text % "packed = true,")
    assert tune.json(*words)["key"].endswith("packed=1")
    assert "contradicts the strides" in tune.run(*words, "--lda", 12, status=2).stderr
    check_product(library, 8, 8, 8)
    assert library.gemm(*np.ones((3, 8, 8)), pad=4)[0] == MISS


# ---- T1 ----

SCALE = """
    __constant__ float factor[1];
    __global__ void scale(float *y, const float *x, const float *unused, int n) {
        for (int i = 0; i < each; i++) {
            const int at = (blockIdx.x * each + i) * block_size_x + threadIdx.x;
            if (at < n) y[at] = factor[0] * x[at];
        }
    }
"""


def t1(tune, parameters, conditions=(), **changes):
    def vector(name, size, **more):
        return dict(Name=name, Type="float", MemoryType="Vector", Size=size, **more)

    kernel = dict(Language="CUDA", KernelName="scale", KernelFile="scale.cu", ProblemSize=[100])
    kernel |= dict(LocalSize={"X": "block_size_x"}, GridDivX=["block_size_x", "each"])
    kernel["Arguments"] = [
        vector("y", "ProblemSize[0]", AccessType="WriteOnly"),
        vector("x", "ProblemSize[0] + max(each)", FillType="Random"),
        vector("factor", 1, MemType="Constant", FillType="Constant", FillValue=2.5),
        dict(Name="n", Type="int32", MemoryType="Scalar", FillValue=100),
    ]
    listed = {"block_size_x": "[32]", "each": "[1]"} | parameters
    tuning = dict(TuningParameters=[dict(Name=name, Values=x) for name, x in listed.items()])
    tuning["Conditions"] = [{"Expression": each} for each in conditions]
    tune.write("scale.cu", SCALE)
    contents = dict(ConfigurationSpace=tuning, KernelSpecification=kernel | changes)
    return tune.write("t1.json", json.dumps(contents))


def test_a_t1_file_is_imported_tuned_and_launched(package, tune, cupy):
    path = t1(tune, {"each": "[2**i for i in range(3)]"}, ["each != 2"])
    tune.run("import", path, "--out", "beside.lua")
    assert 'template = "scale.cu"' in (tune.folder / "beside.lua").read_text()
    scale = package.tune_kernel(tune.write("other/space.lua", package.import_t1(path)))
    assert scale.result["trials"]["ok"] == 2
    x, factor = (cupy.asarray(np.full(size, 3, np.float32)) for size in (104, 1))
    assert cupy.asnumpy(scale(x, factor)).tolist() == [9] * 100


def random_expression(draw, depth):
    if depth == 0:
        return draw.choice(["a", "b", "a", "b", "2", "3", "0.5"])
    x, y, z = (random_expression(draw, draw.randrange(depth)) for _ in range(3))
    forms = [f"{x} {sign} {y}" for sign in ("+", "-", "*")] + [f"({x} {sign} {y})" for sign in "+-"]
    forms += [f"({x}) {sign} 3" for sign in ("//", "%", "**")] + [f"-{x}", f"min({x}, {y})"]
    forms += [f"({x} {sign} {y})" for sign in ("<", "==", "!=")] + [f"({x} < {y} <= {z})"]
    forms += [f"({x} if {y} else {z})", f"(not {x})", f"({x} not in [1, 2])", f"math.ceil({x} / 4)"]
    return draw.choice(forms)


def test_conditions_mean_what_they_do_in_python(offline):
    draw, values = random.Random(0), range(-3, 5)
    for _ in range(60):
        parts = [random_expression(draw, 3) for _ in range(3)]
        condition = "{} {} {} {} {}".format(
            parts[0],
            draw.choice(["and", "or"]),
            parts[1],
            draw.choice(["and", "or", ">"]),
            parts[2],
        )
        path = t1(offline, dict.fromkeys("ab", "list(range(-3, 5))"), [condition])
        assert offline.run("import", path, "--out", "s.lua").stderr == "", condition
        listed = offline.rows("space", "kernel", *flags(space="s.lua", arch="sm_80"), "--list")
        pairs = itertools.product(values, values)
        expected = [(a, b) for a, b in pairs if eval(condition, {"a": a, "b": b, "math": math})]
        assert [(row["a"], row["b"]) for row in listed] == expected, condition


def test_what_is_not_carried_over_is_named_and_nothing_is_run(package, tune):
    conditions = ["__import__('os').system('touch ran')", "each[", 'each != "]]\n"']
    path = t1(tune, {}, conditions, CompilerOptions=["-O3"], Profiling=True)
    with pytest.warns(UserWarning, match="left out|not carried over") as heard:
        text = package.import_t1(path)
    assert len(heard) == 4
    assert "-- Profiling is not carried over." in text
    assert (
        tune.json("space", "kernel", "--space", tune.write("s.lua", text), "--arch", "sm_80")[
            "valid"
        ]
        == 1
    )
    assert not (tune.folder / "ran").exists()


@pytest.mark.parametrize(
    ("parameters", "changes", "message"),
    [
        ({"a": "open('x')"}, {}, 'values of a cannot be carried over: it uses "open"'),
        ({"a": "range(10**9)"}, {}, "more than 65534 values"),
        ({"a": "(" * 99 + "1" + ")" * 99}, {}, "nested too deeply"),
        ({"a": "[1, 'b']"}, {}, "not of one plain type"),
        ({"end": "[1]"}, {}, 'cannot be named "end"'),
        ({}, {"Language": "OpenCL"}, "takes only CUDA"),
        ({}, {"Arguments": [{"Name": "s", "Type": "custom"}]}, "s has the type custom"),
        ({}, {"KernelName": None}, "KernelName"),
    ],
)
def test_a_t1_file_that_cannot_be_a_space_is_refused(offline, parameters, changes, message):
    assert message in offline.refusal(
        "import", t1(offline, parameters, **changes), "--out", "s.lua"
    )
    assert not (offline.folder / "s.lua").exists()
