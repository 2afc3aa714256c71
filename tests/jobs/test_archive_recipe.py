"""docs/recipes/archive.md, from top to bottom."""

import contextlib
import csv
import hashlib
import subprocess

import pytest

from harness.recipes import Machine, block, blocks, contents
from harness.trees import plant
from harness.volume import keeping_mtime, patch, rot

pytestmark = pytest.mark.root  # for allow_other

PAGE = "archive.md"


class Archive(Machine):
    def __init__(self, volume):
        root = volume.directory / "root"
        super().__init__(volume, {"/mnt/vault": volume.source, "/srv/archive": volume.mnt,
                                  "/media": root / "media", "/srv/reports": root / "reports"})
        self.deposit = root / "media/deposit"
        self.files = plant(self.deposit, {"scans/0412.tif": 400_000, "letters/à Léa.pdf": 5000})
        self.files |= plant(self.deposit, {"SHA256SUMS": subprocess.check_output(
            ["sha256sum", *self.files], cwd=self.deposit)})
        (root / "media/outgoing").mkdir()


@pytest.fixture
def archive(unmounted):
    with contextlib.closing(Archive(unmounted)) as made:
        made.succeed(block(PAGE, "--init"))
        yield made


def test_a_deposit_is_taken_in_mended_audited_and_handed_on(archive):
    _, ingest, copy, check, mend, audit, hand_on = blocks(PAGE)
    for step in ingest, copy, check:
        archive.succeed(step)
    kept, copied = archive.volume.source / "2026-001", archive.root / "backup/archive/2026-001"

    for path in kept / "scans/0412.tif", copied / "letters/à Léa.pdf":
        with keeping_mtime(path):  # more than parity can heal
            patch(path, 0, bytes(path.stat().st_size))
    result = archive.run(check)
    assert result.returncode == 1 and "0412.tif" in result.stdout and "Léa" in result.stdout
    assert archive.run(hand_on).returncode != 0
    for step in mend, check, audit, hand_on:
        archive.succeed(step)
    assert contents(kept) == contents(copied) == archive.files

    with open(archive.root / "reports/fixity.csv", encoding="utf-8-sig") as report:
        rows = {row["path"].split("2026-001/")[1]: (row["sha256"], row["state"])
                for row in csv.DictReader(report) if row["verified"]}
    assert rows == {name: (hashlib.sha256(data).hexdigest(), "ok")
                    for name, data in archive.files.items()}
    assert "\nrepaired " in (archive.root / "reports/2026-001.txt").read_text()
    bag = archive.root / "media/outgoing/2026-001"
    subprocess.run(["sha256sum", "--quiet", "-c", "manifest-sha256.txt"], cwd=bag, check=True)
    assert contents(bag / "data") == archive.files


@pytest.mark.parametrize("spoil, state", [
    (lambda deposit: rot(deposit / "scans/0412.tif", 0), "modified"),
    (lambda deposit: (deposit / "scans/0412.tif").unlink(), "missing"),
    (lambda deposit: (deposit / "extra").touch(), "unlisted")])
def test_a_deposit_that_differs_from_its_list_is_not_taken_in(archive, spoil, state):
    spoil(archive.deposit)
    result = archive.run(block(PAGE, "import"))
    assert result.returncode == 1 and state in result.stdout
    assert list(archive.volume.mnt.iterdir()) == []


def test_a_file_that_changes_in_the_copying_is_caught(archive):
    archive.stand_in("cp", f'echo x >>{archive.deposit}/scans/0412.tif; exec "$real" "$@"')
    result = archive.run(block(PAGE, "import"))
    assert result.returncode == 1 and "different" in result.stdout
