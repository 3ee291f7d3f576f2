"""`tune report` in a real browser, and the README's chart."""

import json
import lzma
import os
import re
import shutil
import signal

import bench
import chart
import pytest

from command import FIXTURES, ROOT, flags
from spaces import planted

with_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")


def tour(tune):
    page = (tune.folder / "report.html").read_text()
    script = f"<script>{(FIXTURES / 'tour.js').read_text()}</script></body>"
    (tune.folder / "toured.html").write_text(page.replace("</body>", script))
    offline = "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"
    how = "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr", *offline
    words = *how, "--user-data-dir=browser", "toured.html"
    with tune.start(120, "chromium", *words, program="timeout", start_new_session=True) as browser:
        try:
            line = next(line for line in browser.stderr if ":CONSOLE" in line)
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
    assert '"TOUR ' in line, line
    return json.loads(re.search("TOUR (.*) END", line)[1])


@with_chromium
@pytest.mark.full
def test_names_stay_text_and_failures_are_listed(tune):
    name = "</script><img src=x onerror=alert(1)><!--$data"
    tune.write("shapes.csv", f"name,m,n,k\n{name},4,4,4")
    tune.run(*planted(tune, "none", "one_nan", "all_zeros"), "--shapes", "shapes.csv")
    tune.run(*planted(tune, "one_nan"), *flags(m=5, n=4, k=4), status=1)
    tune.run("report", "--out", "report.html")
    found = tour(tune)
    won, lost = found["seen"]
    assert (won["title"], won["dots"], found["broken"]) == (name, 1, 0)
    assert all(won["code"])
    assert (lost["dots"], any(lost["code"])) == (0, False)
    assert "wrong" in won["failures"]
    assert not re.search(r'(src|href)="http', (tune.folder / "report.html").read_text())


@with_chromium
@pytest.mark.full
def test_the_report_of_a_released_database_opens_and_sorts(offline):
    offline.db.write_bytes(lzma.decompress(max(FIXTURES.glob("release-*/tune.db.xz")).read_bytes()))
    offline.run("report", "--out", "report.html")
    found = tour(offline)
    assert len(found["seen"]) == offline.count("winners")
    assert all(all(problem["code"]) and problem["dots"] for problem in found["seen"])
    speedups = [each for each in found["sorted"] if each]
    assert (speedups, found["broken"]) == (sorted(speedups, reverse=True), 0)


def test_there_must_be_something_to_report(offline):
    assert "nothing to report" in offline.run("report", "--out", "report.html", status=1).stderr
    assert not (offline.folder / "report.html").exists()


def test_the_readmes_chart_is_that_of_the_published_tables():
    docs = ROOT / "docs"
    assert chart.chart((docs / "performance.md").read_text()) == (docs / "speedups.svg").read_text()


def test_the_benchmark_publishes_every_row(tune, monkeypatch):
    for name in ("TUNE_CACHE", "TUNE_LOCKS", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, tune.env.get(name, ""))
    shapes = tune.write("shapes.csv", "name,group,m,n,k\nsmall,g,8,8,8\nvast,g,400000,400000,16")
    text = bench.measure("gemm", shapes, tune.db, "1s")
    assert "| vast | no result |" in text
    assert "candidates passed. Failures: none." in text
    failing = [{"trials": {"ok": 700, "pruned": 1, "timeout": 2, "wrong": 0}}] * 2
    assert bench.tally(failing) == "1,400 candidates passed. Failures: 4 `timeout`."
    page = bench.with_table((ROOT / "docs" / "performance.md").read_text(), "gemm", text)
    group = next(chart.groups(page))
    assert (group.title, [group.mean]) == ("GEMM, g", group.speedups)
