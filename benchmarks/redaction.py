"""Measures credential masking: what it misses of a scanner's rules, and what it masks in ordinary files.

python -m benchmarks.redaction [--rules gitleaks.toml] [FOLDER...]
"""

import random
import re
import sysconfig
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import click

from spanfold.mapping.redaction.credentials import find_credentials, without_credentials
from spanfold.mapping.redaction.formats import FORMATS
from tests.support.samples import sample_of

_TEXT_FILES = {
    ".py",
    ".pyi",
    ".go",
    ".js",
    ".ts",
    ".rs",
    ".java",
    ".h",
    ".md",
    ".rst",
    ".txt",
    ".html",
    ".sh",
}
_NOT_ORDINARY = re.compile(r"tests?|testdata|idle_test|site-packages|.*_test\.go")
_SAMPLES = 200


def ordinary_files(folder: Path) -> Iterator[Path]:
    """Test suites are left out: they hold real private keys, and passwords on purpose."""
    for file in sorted(folder.rglob("*")):
        is_ordinary = not any(map(_NOT_ORDINARY.fullmatch, file.relative_to(folder).parts))
        if is_ordinary and file.suffix in _TEXT_FILES and file.is_file():
            yield file


def report_maskings(folder: Path) -> None:
    size = count = seconds = 0
    for file in ordinary_files(folder):
        text = file.read_text(errors="replace")
        began = time.perf_counter()
        found = find_credentials(text)
        seconds += time.perf_counter() - began
        size, count = size + len(text), count + len(found)
        for start, end in found:
            shown = f"{text[max(start - 45, 0) : start]}«{text[start:end][:50]}»{text[end : end + 12]}"
            print(f"  {file.name}: {shown!r}")
    print(f"{folder.name}: {count} maskings in {size / 1e6:.0f} MB, at {size / 1e6 / seconds:.0f} MB/s")


def report_rules(file: Path) -> None:
    """Draws samples from the scanner's own patterns, for each rule that `formats.toml` says it covers."""
    patterns = {rule["id"]: rule.get("regex") for rule in tomllib.loads(file.read_text())["rules"]}
    claimed, chance, missed = (
        [rule for each in FORMATS.values() for rule in each.get("rules", ())],
        random.Random(1),
        0,
    )
    for rule in claimed:
        # In Go's syntax a flag may stand anywhere. Lower case alone matches either way.
        pattern = patterns[rule].replace("(?i)", "").replace(r"\z", "$")
        samples = [sample_of(pattern, chance) for _ in range(_SAMPLES)]
        if left := [sample for sample in samples if sample[-14:-2] in without_credentials(sample)]:
            missed += len(left)
            print(f"  {rule}: {len(left)} of {_SAMPLES} missed, such as {left[0][:80]!r}")
    print(
        f"{len(claimed)} of the {len(patterns)} rules checked: {missed} of {_SAMPLES * len(claimed)} "
        "samples missed"
    )


@click.command()
@click.option("--rules", type=click.Path(exists=True, path_type=Path), help="gitleaks' config/gitleaks.toml.")
@click.argument("folders", nargs=-1, type=click.Path(exists=True, path_type=Path))
def main(rules: Path | None, folders: tuple[Path, ...]) -> None:
    if rules:
        report_rules(rules)
    for folder in folders or [Path(sysconfig.get_path("stdlib"))]:
        report_maskings(folder)


if __name__ == "__main__":
    main()
