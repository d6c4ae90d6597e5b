"""The manual's examples run, its commands exist, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kernlet_tools.cli import main

from tests.support.boards import run_on
from tests.support.commands import DEMO

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@each([page for page in PAGES if page.exists() and blocks(page, "python")])
def test_python_examples_run(page, tmp_path, digits):
    """A page's ```python blocks are one script, run beside the demo's files. ```py marks what cannot run here."""
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    shutil.copy(digits, tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@each(PAGES)
def test_commands_have_the_options_shown(page):
    for block in blocks(page, "(?:sh|bash|console)"):
        for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?kernlet (.*)", block.replace("\\\n", ""), re.MULTILINE):
            verb, *words = shlex.split(line, comments=True)
            known = {name for option in main.commands[verb].params for name in option.opts + option.secondary_opts}
            assert {word for word in words if word.startswith("-")} <= known, line


@each(PAGES)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_command_and_option_is_described():
    page = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    for verb, command in main.commands.items():
        assert f"## {verb}\n" in page
        assert all(option.opts[-1] in page for option in command.params if option.opts[-1].startswith("-")), verb


def test_getting_started_works_as_written(tmp_path):
    """Runs its commands that need no board."""
    lines = "".join(blocks(ROOT / "docs/getting-started.md", "sh")).splitlines()
    commands = [line for line in lines if re.match("kernlet (demo|convert|info|run) ", line) and "--on" not in line]
    assert len(commands) >= 4
    for line in commands:
        command = [sys.executable, "-m", "kernlet_tools.cli", *shlex.split(line, comments=True)[1:]]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, line + "\n" + done.stderr


@pytest.mark.slow
def test_the_training_page_runs_on_a_pico():
    assert run_on("rpi_pico", "\n".join(blocks(ROOT / "docs/nn.md", "python")) + "\nprint('done')").endswith("done\n")
