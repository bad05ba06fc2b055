"""The manual points only at things that exist, and lists every option."""

import re
from pathlib import Path

import pytest

from tests.product import ONNXCC, ROOT, run

PAGES = sorted(
    [
        *ROOT.glob("*.md"),
        *(
            page
            for top in ("docs", "examples", "models", "third_party")
            for page in (ROOT / top).rglob("*.md")
        ),
    ]
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor, which may be empty, of each relative link."""
    without_code = re.sub(r"`[^`]*`", "", prose(page))
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", without_code)
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page: Path) -> set[str]:
    """GitHub's names for the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text))


@each_page
def test_links_resolve(page: Path) -> None:
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page() -> None:
    assert set((ROOT / "docs").rglob("*.md")) <= {file for file, _ in links(ROOT / "README.md")}


def test_the_index_links_to_every_example() -> None:
    examples = ROOT / "examples"
    linked = {file if file.is_dir() else file.parent for file, _ in links(examples / "README.md")}
    assert {path for path in examples.iterdir() if path.is_dir()} <= linked


def test_the_sources_that_pages_name_exist() -> None:
    """A page may leave out the leading folders of a path."""
    sources = [str(path) for top in ("compiler", "examples", "tests") for path in (ROOT / top).rglob("*.cc")]
    missing = [
        f"{page.name}: {name}"
        for page in PAGES
        for name in re.findall(r"`([\w/]+\.cc)`", prose(page))
        if not any(source.endswith(f"/{name}") for source in sources)
    ]
    assert not missing


def test_every_command_and_option_is_listed() -> None:
    page = (ROOT / "docs/commands.md").read_text()
    listed = options(" ".join(re.findall(r"`([^`]*)`", prose(ROOT / "docs/commands.md"))))
    commands = re.findall(r"^  (\w+)  ", run(ONNXCC, "--help"), re.M)
    assert "compile" in commands
    for command in commands:
        assert f"`onnxcc {command}" in page
        offered = options(" ".join(re.findall(r"^  (-\S+)", run(ONNXCC, command, "--help"), re.M)))
        assert "--help" in offered
        assert offered <= listed, command
