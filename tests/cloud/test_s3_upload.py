"""The AWS CLI's blocks of docs/recipes/cloud.md, against MinIO. `make test-cloud` runs them."""

import hashlib
import shlex

import pytest

from harness import oracle
from harness.recipes import block
from harness.volume import rot, xattr

pytestmark = pytest.mark.cloud

PART = 5 << 20
KEY, GOOD = "train.bin", b"the good object"


@pytest.fixture
def data(volume, bucket):
    """A file of two parts, none of it in the kernel's cache, and the object it is to replace."""
    data = volume.write(KEY, PART + 300_000)
    volume.remount()
    bucket.put(KEY, GOOD)
    return data


def upload(bucket, path, key=KEY, part_size="5M"):
    return bucket.shell.run(block("cloud.md", "# s3-upload"), path, bucket.name, key, part_size)


def watch_aws(bucket, before=""):
    """Returns a function that lists the calls so far. `before` is shell code to run at each."""
    log = bucket.shell.directory / "calls"
    log.touch()
    bucket.shell.stand_in("aws", f'echo "$2" >>{log}\n{before}\nexec "$real" "$@"')
    return lambda: [call.split("-")[0] for call in log.read_text().split()]


def assert_no_harm(bucket, result):
    assert result.returncode != 0 and result.stdout == "", result
    assert (bucket.contents(), bucket.unfinished()) == ({KEY: GOOD}, [])


def after_the_export(bucket, command):
    bucket.shell.stand_in("crcfs-ctl", f'"$real" "$@" && {command}')


def test_the_servers_etag_is_that_of_the_export(volume, bucket):
    name, size = "-a b\\c;é.bin", 2 * PART + 1
    data = volume.write(name, size)
    bucket.put(name, GOOD)
    md5s = [hashlib.md5(data[at:at + PART]).digest() for at in range(0, size, PART)]
    etag = f"{hashlib.md5(b''.join(md5s)).hexdigest()}-{len(md5s)}"

    result = upload(bucket, volume.mnt / name, name)
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{etag}\n", "")
    assert volume.ctl("export", "--part-size", "5M", "--etag").events[-1]["etag"] == etag
    assert bucket.aws("head-object", f"--key={name}")["ETag"] == f'"{etag}"'
    assert (bucket.contents(), bucket.unfinished()) == ({name: data}, [])


def test_a_part_that_cannot_be_read_leaves_the_good_object(volume, bucket, data):
    """The file rots once the export has passed it, so it is dd that meets the damage."""
    path, rotten = volume.source / KEY, volume.directory / "rotten"
    rotten.write_bytes(data[:PART + 200_000] + bytes(100_000))
    after_the_export(bucket, f"touch -r {path} {rotten} && cp -p {rotten} {path}")
    calls = watch_aws(bucket)
    result = upload(bucket, volume.mnt / KEY)
    assert "dd: error reading" in result.stderr and "Input/output error" in result.stderr
    assert calls() == ["create", "upload", "abort"]
    assert_no_harm(bucket, result)


@pytest.mark.parametrize("known", [False, True], ids=["unnoticed", "known"])
def test_a_damaged_file_starts_no_upload(volume, bucket, data, known):
    rot(volume.source / KEY, PART + 200_000)
    if known:
        assert volume.verify().findings == {KEY: "corrupt"}
    calls = watch_aws(bucket)
    result = upload(bucket, volume.mnt / KEY)
    assert "damaged" in result.stderr and calls() == []
    assert_no_harm(bucket, result)


def test_the_server_refuses_a_part_that_was_cut_short(volume, bucket, data):
    """dd has no complaint about a file that ends early."""
    after_the_export(bucket, f"truncate -s -1 {volume.mnt / KEY}")
    calls = watch_aws(bucket)
    assert_no_harm(bucket, upload(bucket, volume.mnt / KEY))
    assert calls() == ["create", "upload", "upload", "abort"]


def test_the_server_refuses_to_finish_without_the_last_part(volume, bucket, data):
    calls = watch_aws(bucket, 'case "$*" in *"--part-number 2"*) exit 0;; esac')
    result = upload(bucket, volume.mnt / KEY)
    assert "InvalidPart" in result.stderr
    assert calls() == ["create", "upload", "upload", "complete", "abort"]
    assert_no_harm(bucket, result)


@pytest.mark.parametrize("pattern", ["*.crc32c_base64", "*.etag", "*@tsv", "*Parts*"])
def test_a_failure_of_any_jq_starts_no_upload(volume, bucket, data, pattern):
    bucket.shell.stand_in("jq", f'"$real" "$@" && case "$2" in {pattern}) exit 5;; esac')
    calls = watch_aws(bucket)
    result = upload(bucket, volume.mnt / KEY)
    assert (result.returncode, calls()) == (5, [])


@pytest.mark.parametrize("name, part_size, complaint", [
    (KEY, "1M", "5 MiB to 5 GiB"), ("absent", "5M", "absent")])
def test_a_wrong_argument_starts_no_upload(volume, bucket, data, name, part_size, complaint):
    calls = watch_aws(bucket)
    result = upload(bucket, volume.mnt / name, part_size=part_size)
    assert (result.returncode, calls()) == (2, []) and complaint in result.stderr


@pytest.mark.parametrize("call, action, expected", [
    ("create-multipart-upload", "exit 9", ["create"]),
    ("upload-part", "exit 9", ["create", "upload", "abort"]),
    ("upload-part", "kill $PPID; exit 0", ["create", "upload", "abort"])],
    ids=["not-created", "not-sent", "killed"])
def test_an_interrupted_upload_is_aborted(volume, bucket, data, call, action, expected):
    calls = watch_aws(bucket, f'if [ "$2" = {call} ]; then {action}; fi')
    assert_no_harm(bucket, upload(bucket, volume.mnt / KEY))
    assert calls() == expected


def test_an_upload_that_cannot_be_aborted_still_leaves_no_file(volume, bucket, data):
    """This also shows that the other tests would see an unfinished upload."""
    watch_aws(bucket, '[ "$2" = create-multipart-upload ] || exit 9')
    assert upload(bucket, volume.mnt / KEY).returncode == 9
    assert (bucket.contents(), len(bucket.unfinished())) == ({KEY: GOOD}, 1)


def test_another_etag_from_the_store_is_an_error(volume, bucket):
    volume.write(KEY, 1000)
    other = shlex.quote(f'"{"0" * 32}-1"')
    bucket.shell.stand_in("aws", f"echo {other}")
    result = upload(bucket, volume.mnt / KEY)
    assert (result.returncode, result.stdout) == (1, "") and "the store's ETag" in result.stderr


def test_one_file_goes_up_only_while_it_is_sound(volume, bucket):
    recipe = block("cloud.md", "put-object")
    data = volume.write(KEY, 300_000)
    result = bucket.shell.run(recipe)
    assert result.returncode == 0 and xattr(volume.mnt / KEY, "user.crc32c.base64") in result.stdout

    volume.write(KEY, oracle.noise(300_000))
    rot(volume.source / KEY, 200_000)
    volume.remount()
    assert bucket.shell.run(recipe).returncode != 0
    assert bucket.contents() == {KEY: data}


def test_one_file_does_not_go_up_without_its_sum(volume, bucket, data):
    bucket.shell.stand_in("getfattr", "exit 1")
    calls = watch_aws(bucket)
    assert (bucket.shell.run(block("cloud.md", "put-object")).returncode, calls()) == (1, [])


def test_the_server_takes_each_added_sum(volume, bucket, data):
    assert bucket.shell.run(block("cloud.md", "crcfs-ctl set")).returncode == 0
    path = volume.mnt / KEY
    stored = bucket.aws("put-object", "--key", KEY, "--body", path,
                        "--content-md5", xattr(path, "user.md5.base64"),
                        "--checksum-crc64-nvme", xattr(path, "user.crc64nvme.base64"))
    assert stored["ETag"] == f'"{hashlib.md5(data).hexdigest()}"'
    assert stored["ChecksumCRC64NVME"] == xattr(path, "user.crc64nvme.base64")
