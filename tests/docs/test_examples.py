"""Runs the examples of each page, in order, in a folder of its own.

A `gene` block must pass the checker. A block is saved as a file where its fence names one (```csv cells.csv), or
where its first line is a comment that does (# two_state.gene). In a `console` block, each line after `$ ` is run and
must succeed, unless the output shown under it has an error, which the command must then give.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from genelang.cli import main
from genelang.model.load import parse_model

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_command(command):
    """Plain genelang commands run in this process, which saves loading Numba for each."""
    call, _, target = command.partition(" > ")
    if not call.startswith("genelang ") or re.search(r"[|&;<*$]", call):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})
        return done.returncode, done.stderr
    printed, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(errors):
        status = main(shlex.split(call, comments=True)[1:])
    if target:
        Path(shlex.split(target)[0]).write_text(printed.getvalue(), encoding="utf-8")
    return status, errors.getvalue()


def run_console(block):
    for entry in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        command, _, shown = entry.partition("\n")
        status, errors = run_command(command)
        if error := re.search(r"\berror: .{1,30}", shown):
            assert status in (1, 2) and error[0] in errors, f"{command}\n{errors}"
        else:
            assert status == 0, f"{command}\n{errors}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for language, name, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := name or "".join(re.findall(r"\A# (\S+\.(?:gene|csv))\b", block)):
            Path(named).write_text(block, encoding="utf-8")
        if language == "gene":
            assert parse_model(block, name=named or page.name).observations
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "console":
            run_console(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", prose):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
