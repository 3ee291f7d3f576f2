"""The manual against the product: its links, its tables of fields and flags, and its commands."""

import re
import shlex

import pytest

from command import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


@pytest.mark.parametrize("op", ["gemm", "conv1d", "stft"])
def test_an_operations_page_names_each_of_its_fields(offline, op):
    of_commands, of_both = (
        set(re.findall(r"^  --([\w-]+)", offline.run("space", *words, "--help").stdout, re.M))
        for words in ([], [op])
    )
    fields = {name.replace("-", "_") for name in of_both - of_commands}
    assert len(fields) > 15
    assert fields - set(re.findall(r"`(\w+)[`=]", (ROOT / f"docs/{op}.md").read_text())) == set()


def commands():
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S):
            for line in re.findall(r"^tune (.*)", block.replace("\\\n", ""), re.M):
                yield shlex.split(line, comments=True)


def test_every_command_that_is_shown_is_understood(offline):
    shown = list(commands())
    assert len(shown) > 30
    for words in shown:
        own = words[: words.index("--")] if "--" in words else words
        offline.run(*own, "--help")


def test_the_commands_that_need_no_gpu_run(offline):
    (offline.folder / "spaces").symlink_to(ROOT / "spaces")
    (offline.folder / "templates").symlink_to(ROOT / "templates")
    offline.program = ROOT / "build/tune"
    shown = [words for words in commands() if "--arch" in words and "saxpy.lua" not in words]
    assert len(shown) >= 3
    for words in shown:
        offline.run(*words, *["--max-trials", 1] * ("--dry-run" in words))
