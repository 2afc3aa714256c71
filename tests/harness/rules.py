"""What the tests of rules share."""

from harness.volume import report, xattr


def give_rules(volume, *lines):
    result = report("crcfs-ctl", "rules", volume.source, "-", input="\n".join(lines))
    assert result.status == 0, result
    return result


def recorded(volume):
    """The names in the catalog. A scrub or any other change by a tool brings that up to date."""
    assert volume.ctl("accept", "--state=unverifiable").status in (0, 1)
    return {path for path, in volume.sql("SELECT path FROM file_sums")}


def state(volume, name):
    return xattr(volume.mnt / name, "user.crcfs.state")
