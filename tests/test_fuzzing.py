"""A short, seeded run of libFuzzer on each parser. TUNE_FUZZ_RUNS sets a longer one."""

import io
import os

import numpy as np
import pytest

from command import BUILD, FIXTURES, ROOT

pytestmark = pytest.mark.skipif(not (BUILD / "fuzz").exists(), reason="needs clang and libFuzzer")


def npy(array):
    saved = io.BytesIO()
    np.save(saved, array)
    return saved.getvalue()


SEEDS = {
    "problem": [
        b"gemm m=1..64 n=4096 k=4,096 batch=2 dtype=bf16 layout=nt lda=4104 beta=0.5 stride_a=0",
        b"conv1d batch=2 cin=4 cout=4 groups=2 length=64..99 taps=3 pad=causal dilation=2 stride=2",
        b"stft length=1000 nfft=400 win=320 hop=160 output=log_mel mels=80 window=hamming center=0",
        b"saxpy n=1..5 a=2.5e3 kind=plain",
    ],
    "csv": [
        *(path.read_bytes()[:400] for path in (ROOT / "spaces" / "workloads").glob("*.csv")),
        'Title\r\nM;N;K;Name\r\n"4,096";4096.0;2;"a ""b"""\r\n# note'.encode("utf-16"),
    ],
    "plan": [(FIXTURES / "every-statement.plan").read_bytes()],
    "npy": [npy(np.ones((2, 3), np.float16)), npy(np.arange(3)), npy(np.ones((2, 2)).T)],
    "template": [
        b'#pragma once\n#include "common/overlap.cuh"\n'
        b'//% for i = 1, 3 do\n@(i / 2) @(")")\n//% end',
        b"  //% if min(1, 2) then\nx = @({ 1 }) // @(\n//% end\n#include <a>\n",
    ],
    "trace": [
        b'[{"name":"aten::addmm","args":{"Input type":["float","float","float","Scalar","Scalar"],'
        b'"Input Dims":[[8],[2,4],[4,8],[],[]],"Input Strides":[[1],[4,1],[1,4],[],[]],'
        b'"Concrete Inputs":["","","","1","0.5"]}}]',
        b'[{"name":"aten::convolution","args":{"Input type":["float","float","","ScalarList",'
        b'"ScalarList","ScalarList","Scalar","ScalarList","Scalar"],"Input Dims":[[1,2,9],[2,2,3]],'
        b'"Input Strides":[[18,9,1],[6,3,1]],'
        b'"Concrete Inputs":["","","","[2]","[1]","[1]","False","[0]","1"]}}]',
        b"][cublasLt][1][Trace][cublasLtMatmul] Adesc=[type=R_16F rows=8 cols=4 ld=8] B=0X2"
        b" Bdesc=[type=R_16F rows=4 cols=2 ld=4] Ddesc=[type=R_16F rows=8 cols=2 ld=8]"
        b" computeDesc=[epilogue=EPILOGUE_BIAS aScalePointer=1] beta=0 outOfPlace=0",
    ],
    "sass": [
        b"\n.text.k:\n.L_x_0:\n /*0*/ LDG.E.128 R0 ;\n /*1*/ FFMA R1 ;\n"
        b" /*2*/ @P0 BRA `(.L_x_0) ;\n /*3*/ EXIT ;\n /*4*/ @P0"
    ],
}


@pytest.mark.parametrize("parser", SEEDS)
def test_no_input_breaks_the_parser(offline, parser):
    corpus = offline.folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(SEEDS[parser]):
        (corpus / str(number)).write_bytes(seed)
    offline.env["TUNE_FUZZ"] = parser
    runs = os.environ.get("TUNE_FUZZ_RUNS", 1000 if parser == "template" else 10000)
    how = (
        "-seed=1",
        f"-runs={runs}",
        "-max_len=1024",
        "-timeout=60",
        "-close_fd_mask=2",
        "-verbosity=0",
        "-print_final_stats=1",
    )
    done = offline.run(*how, corpus, program=BUILD / "fuzz")
    assert f"number_of_executed_units: {runs}" in done.stderr
