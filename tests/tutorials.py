"""Follows a tutorial: saves its files, runs its commands, and compares what they print."""

import re
import sys

from command import BUILD, CUDA, ROOT, real_gpu

# The emulator gets small sizes, and PyTorch's CPU in place of the GPU.
ON_THE_EMULATOR = {
    '"cuda"': '"cpu"',
    "4096": "64",
    "8, 128, 16000": "1, 128, 4",
    "run(5)": "run(1)",
    "run(100)": "run(1)",
    "import libtune\n": "import libtune, libtune_for_tests\nlibtune_for_tests.hook_the_cpu()\n",
    "tune export kernel": "# its cubins have no SASS:",
    '{"x": x}': '{"x": x}, max_trials=2',
}
BRIEFLY = "--budget 10m --max-trials 1 --timeout 60s"
# What installing would provide. $1 is the folder of the `tune` command.
SHELL = f"""
    pip() {{ :; }}; make() {{ :; }}; python() {{ {sys.executable} "$@"; }}
    pkg-config() {{ echo -I{ROOT}/runtime -L{BUILD} -ltune -Wl,-rpath,{BUILD},-z,lazy; }}
    export PATH=$1:$(dirname {sys.executable}):$PATH LIBRARY_PATH={CUDA}/lib64/stubs
"""


def blocks(name):
    page = (ROOT / f"docs/tutorial-{name}.md").read_text().replace("/usr/local/cuda", CUDA)
    for old, new in () if real_gpu() else ON_THE_EMULATOR.items():
        page = page.replace(old, new)
    return re.findall(r"```(\w+)\n(.*?)```", re.sub(r"--budget \d+s", BRIEFLY, page), re.S)


def openings(text):
    """Each line's first word. Output with measured figures can be compared no further."""
    return set(re.findall(r"^[^a-z\n]*([a-z]+)", text, re.M))


def follow(tune, name, commands=BUILD):
    compared = 0
    for language, text in blocks(name):
        if language == "sh":
            script = f"{SHELL}exec 2>&1\n{text}"
            printed = tune.run("-ec", script, "bash", commands, program="bash").stdout
        elif language == "text":
            assert openings(text) <= openings(printed), printed
            assert re.search(r"\d\.\d", text) or text in printed
            compared += 1
        else:
            tune.write(text.split()[1], text)
    assert compared
