import contextlib
import itertools
import json
import tempfile
from pathlib import Path

import pytest

from harness.minio import Minio
from harness.recipes import Shell

NUMBERS = itertools.count()


class Bucket:
    """An empty bucket, and a shell in which the page's /srv/nas is the volume's mount."""

    def __init__(self, server, volume):
        self.name = f"bucket-{next(NUMBERS)}"
        self.remote = f"s3:{self.name}"
        places = {"/srv/nas": volume.mnt, "--bucket sets": f"--bucket {self.name}"}
        self.shell = Shell(volume.directory / "user", places, server.environment)
        self._own = Shell(volume.directory / "observer", environment=server.environment)
        self.rclone("mkdir", self.remote)

    def rclone(self, *arguments):
        return self._succeed("rclone", *arguments)

    def aws(self, *arguments):
        return json.loads(self._succeed("aws", "s3api", *arguments, "--bucket", self.name))

    def put(self, key, data, *options):
        (self._own.cwd / "sent").write_bytes(data)
        self.rclone("copyto", "--ignore-times", *options, "sent", f"{self.remote}/{key}")

    def contents(self):
        with tempfile.TemporaryDirectory(dir=self._own.tmp) as into:
            self.rclone("copy", self.remote, into)
            return {str(path.relative_to(into)): path.read_bytes()
                    for path in Path(into).rglob("*") if path.is_file()}

    def unfinished(self):
        listing = self.rclone("backend", "list-multipart-uploads", self.remote)
        return json.loads(listing)[self.name]

    def _succeed(self, *command):
        result = self._own.command(*command)
        assert result.returncode == 0, result
        return result.stdout


@pytest.fixture(scope="session")
def server():
    with tempfile.TemporaryDirectory(prefix="crcfs-test-") as home, \
            contextlib.closing(Minio(Path(home))) as minio:
        yield minio.start()


@pytest.fixture
def bucket(server, volume):
    return Bucket(server, volume)
