"""tools/slurm/scrub.sh on a real Slurm. `make test-slurm` runs these."""

import json
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.slurm import Slurm
from harness.trees import plant
from harness.volume import ROOT, TIMEOUT, rot, wait_until

pytestmark = [pytest.mark.slurm, pytest.mark.root]

MIB = 1 << 20


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="crcfs-slurm-") as home:
        Path(home).chmod(0o755)
        slurm = Slurm(Path(home))
        try:
            slurm.start()
            yield slurm
        finally:
            slurm.close()


class Scrub:
    """The script, run on a recorded volume from a directory with an awkward name."""

    def __init__(self, slurm, volume):
        self.slurm, self.volume, self.process = slurm, volume, None
        self.directory = volume.directory / "100%a 'work'"
        self.directory.mkdir()
        plant(volume.source, {"huge": 8 * MIB, **{f"small/{i}": 1000 * i for i in range(20)}})
        assert volume.verify("--init").status == 0

    def start(self, *args, **variables):
        self.process = subprocess.Popen(
            self.slurm.inside(ROOT / "tools/slurm/scrub.sh", *args, "../source"), text=True,
            cwd=self.directory, env={**self.slurm.environment, **variables},
            stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return self

    def end(self):
        self.stdout, self.stderr = self.process.communicate(timeout=TIMEOUT)
        return self.process.returncode

    def await_tasks(self, count, *options):
        wait_until(lambda: len(self.slurm.tasks(*options)) == count, f"{count} tasks")
        return sorted(self.slurm.tasks(*options))


@pytest.fixture
def scrub(cluster, unmounted):
    made = Scrub(cluster, unmounted)
    yield made
    if made.process and made.process.poll() is None:
        made.process.kill()
        made.process.wait()
    cluster.cancel_all()


def test_the_cluster_listens_on_loopback_alone(cluster):
    addresses = [line.split()[3] for line in cluster.run("ss", "-Hltn").stdout.splitlines()]
    assert sorted(addresses) == ["127.0.0.1:6817", "127.0.0.1:6818"]


def test_a_clean_volume_gives_one_summary_and_leaves_nothing(scrub):
    assert (scrub.start("6").end(), scrub.stderr) == (0, "")
    assert scrub.stdout.startswith("Checked 21 files, 8.2 MiB, in ")
    assert scrub.stdout.endswith(": 21 ok.\n") and scrub.stdout.count("\n") == 1
    assert list(scrub.directory.iterdir()) == []


def test_damage_in_several_shards_is_reported_as_by_one_scrub(scrub):
    for offset in 0, 8 * MIB - 1:
        rot(scrub.volume.source / "huge", offset)
    (scrub.volume.source / "small/7").unlink()
    assert scrub.start("--json", "4", "--exclude", "1*").end() == 1
    events = [json.loads(line) for line in scrub.stdout.splitlines()]
    whole = scrub.volume.verify("--read-only", "--exclude", "1*")
    assert whole.states == {"huge": "corrupt", "small/7": "missing"}
    assert sorted(events, key=str) == sorted(whole.events, key=str)
    kept, = scrub.directory.iterdir()
    assert f"is kept in {kept}" in scrub.stderr and len(list(kept.glob("*.json"))) == 4


def test_a_shard_that_never_starts_fails_the_scrub(scrub):
    tasks = scrub.start("--sbatch", "--hold", "3").await_tasks(3)
    scrub.slurm.run("scancel", tasks[2])
    scrub.slurm.run("scontrol", "release", ",".join(tasks[:2]))
    assert scrub.end() == 2 and "shard 3 of 3 is absent" in scrub.stderr
    assert scrub.stdout.startswith("Stopped after ")


def test_shards_that_are_killed_or_cancelled_as_they_run_fail_the_scrub(scrub):
    tasks = scrub.start("2", "--rate=4K").await_tasks(2, "--states=running")
    wait_until(lambda: len(list(scrub.directory.glob("*/*.json"))) == 2, "both to start")
    scrub.slurm.run("scancel", "--signal=KILL", "--batch", tasks[0])
    scrub.slurm.run("scancel", tasks[1])
    assert scrub.end() == 2 and "every shard is absent" in scrub.stderr


def test_a_signal_cancels_the_array(scrub):
    scrub.start("--sbatch=--hold", "3").await_tasks(3)
    scrub.process.send_signal(signal.SIGTERM)
    assert scrub.end() == 2 and "no shard of job" in scrub.stderr
    assert scrub.slurm.tasks() == []


@pytest.mark.parametrize("variables", [
    {"SQUEUE_STATES": "suspended"},
    {"SQUEUE_NAMES": "other", "SQUEUE_PARTITION": "other", "SQUEUE_ACCOUNT": "other"},
    {"SBATCH_WAIT": "1"},
    {"SBATCH_INPUT": "absent"},
    {"SBATCH_ARRAY_INX": "7", "SBATCH_OUTPUT": "absent/log"},
], ids=",".join)
def test_the_users_variables_do_not_change_the_result(scrub, variables):
    rot(scrub.volume.source / "huge", 0)
    tasks = scrub.start("--sbatch=--hold", "2", **variables).await_tasks(2)
    scrub.slurm.run("scontrol", "release", ",".join(tasks))
    assert scrub.end() == 1 and "Checked 21 files" in scrub.stdout, scrub.stderr


@pytest.mark.parametrize("variables", [
    {"SCANCEL_STATE": "running"},
    {"SCANCEL_NAME": "other", "SCANCEL_PARTITION": "other"},
], ids=",".join)
def test_the_users_variables_do_not_keep_a_signal_from_cancelling(scrub, variables):
    scrub.start("--sbatch=--hold", "2", **variables).await_tasks(2)
    scrub.process.send_signal(signal.SIGTERM)
    assert scrub.end() == 2 and scrub.slurm.tasks() == []


def test_the_users_variables_do_not_divert_the_shards_messages(scrub):
    assert scrub.start("2", "--max-time=1h", SBATCH_ERROR="/dev/null").end() == 2
    assert "--max-time cannot go with --shard" in scrub.stderr


def test_the_users_variables_still_say_where_the_job_runs(scrub):
    assert scrub.start("2", SBATCH_PARTITION="none").end() == 2
    assert "invalid partition" in scrub.stderr


def test_what_every_shard_complains_of_is_shown_once(scrub):
    assert scrub.start("3", "--max-time=1h").end() == 2
    assert scrub.stderr.count("--max-time cannot go with --shard") == 1


@pytest.mark.parametrize("args, message", [
    (["--sbatch=--partition=none", "2"], "sbatch did not take the job"),
    (["0"], "is not a number of shards"),
    ([], "needs a number of shards and a PATH"),
    (["--cached", "2"], "go after N"),
    (["--output", "absent", "2"], "name another with --output"),
    (["--output", "absent/too", "2"], "name another with --output"),
])
def test_a_job_that_cannot_be_submitted_is_an_error(scrub, args, message):
    assert scrub.start(*args).end() == 2 and message in scrub.stderr
    assert (scrub.stdout, list(scrub.directory.iterdir())) == ("", [])
