"""The three ways to install, each from a copy of the source that is then removed."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys

import pytest

from command import BUILD, CUDA, ROOT, flags, real_gpu
from tutorials import follow

pytestmark = pytest.mark.full


def readme_example(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def shell(tune, line):
    return tune.run("-euc", line, program="bash").stdout


@pytest.fixture(scope="module")
def tarball():
    if not importlib.util.find_spec("hatchling"):
        pytest.skip("needs the packages that `make test` gets")
    subprocess.run(["make", "-s", "dist"], cwd=ROOT, check=True)
    return max(BUILD.glob("tune-*.tar.gz"))


def unpack(tune, tarball):
    shell(tune, f"mkdir source && tar -xzf {tarball} -C source --strip-components 1")
    tune.env["CFLAGS"] = "-O0"
    if (BUILD / "deps" / "usr").exists():
        shell(tune, f"mkdir -p source/build/deps && ln -s {BUILD}/deps/usr source/build/deps")


def check_make_install(tune):
    prefix = tune.folder / "stage" / "opt" / "my tune"
    make = 'make -s -j2 -C source DESTDIR="$PWD/stage" PREFIX="/opt/my tune"'
    shell(tune, f"{make} install && cp -a '{prefix}' moved && {make} uninstall")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []
    return tune.folder / "moved"


def check_c_example(tune, prefix):
    tune.run("gemm", *flags(m=64, n=64, k=64, max_trials=1), program=prefix / "bin" / "tune")
    example = tune.write("app.c", readme_example("c")).read_text()
    tune.env["PKG_CONFIG_PATH"] = str(prefix / "lib" / "pkgconfig")
    tune.env["LIBRARY_PATH"] = f"{CUDA}/lib64/stubs"
    line = re.match(r"/\* (.*) \*/", example)[1].replace("/usr/local/cuda", CUDA)
    shell(tune, f'{line} && LD_LIBRARY_PATH="$LD_LIBRARY_PATH:{prefix}/lib" ./a.out')
    tune.write(
        "CMakeLists.txt",
        f"""
        cmake_minimum_required(VERSION 3.16)
        project(app C)
        find_package(tune 0.1 REQUIRED)
        add_executable(app app.c)
        target_include_directories(app PRIVATE {CUDA}/include)
        target_link_libraries(app tune::tune cuda)
        """,
    )
    shell(tune, f"cmake -B made -DCMAKE_PREFIX_PATH={prefix} && cmake --build made && made/app")


def check_help(tune, prefix):
    def completions(line):
        source = f"source {prefix}/share/bash-completion/completions/tune"
        words = f"COMP_WORDS=({prefix}/bin/tune {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))"
        return shell(tune, f'{source}; {words}; _tune; echo "${{COMPREPLY[@]}}"').split()

    assert completions("co") == ["conv1d", "compare"]
    assert completions("db m") == ["merge"]
    assert completions("best s") == ["stft"]
    assert completions("gemm --bud") == ["--budget"]
    assert completions("gemm --dtype b") == ["bf16"]
    page = (prefix / "share" / "man" / "man1" / "tune.1").read_text()
    assert all(word in page for word in ("nfft", r"fail\-below", "tune db prune"))


def test_the_tarball_installs_the_command_and_the_library(tune, tarball):
    tune.env.setdefault("LD_LIBRARY_PATH", "")
    unpack(tune, tarball)
    prefix = check_make_install(tune)
    shutil.rmtree(tune.folder / "source")
    check_c_example(tune, prefix)
    check_help(tune, prefix)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_the_command_and_the_package(installed, tarball, way):
    tune, stand_in = installed, ROOT / "tests/site"
    others = tune.env["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    unpack(tune, tarball)
    pip = f"{sys.executable} -m pip --disable-pip-version-check --no-cache-dir"
    offline = "--no-build-isolation --no-index"
    if way == "wheel":
        shell(tune, f"{pip} wheel {offline} ./source && {pip} install --target site *.whl")
    else:
        commit = "git -c user.name=test -c user.email=test@example.com commit -qm all"
        shell(tune, f"cd source && git init -q && git add --all --force && {commit}")
        shell(tune, f'{pip} install {offline} --target site "git+file://$PWD/source"')
    shutil.rmtree(tune.folder / "source")
    assert (tune.folder / "site" / "libtune" / "py.typed").exists()
    tune.env["PYTHONPATH"] = f"{tune.folder / 'site'}:{others}"
    tune.run("gemm", *flags(m=4, n=4, k=4, max_trials=1), program=tune.folder / "site/bin/tune")
    script = "import libtune; print(libtune.lookup('gemm m=4 n=4 k=4').match, libtune.__file__)"
    assert tune.run("-c", script, program=sys.executable).stdout.startswith(f"exact {tune.folder}")
    loaded = f"""{sys.executable} -c 'import sys, torch; print("libtune" in sys.modules)'"""
    assert shell(tune, f"{loaded}; TUNE_TORCH=1 {loaded}").split() == ["False", "True"]
    if not real_gpu():
        tune.env["PYTHONPATH"] = f"{stand_in}:{tune.env['PYTHONPATH']}"
    follow(tune, "program", tune.folder / "site/bin")
    if real_gpu():
        printed = tune.run("-c", readme_example("python"), program=sys.executable).stdout
        assert printed in ("{'tuned': 1}\n", "{'vendor': 1}\n")
