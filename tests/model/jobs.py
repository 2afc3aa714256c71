"""Steps that start a program, and so cost as much as a hundred others."""

import copy
import os
import shutil
import subprocess

from model.record import SEGMENT, Record, split
from model.world import FINDINGS, NAMES, Skip


def findings_in(world, result):
    """By name, with those of hard links. A line may list a link that the scrub then finds gone."""
    findings = {}
    for event in result.events:
        if event["type"] == "file" and event["state"] in FINDINGS:
            findings[event["path"]] = event
            for name in (link["path"] for link in event.get("links", [])):
                if name in world.files and world.files[name] is world.files.get(event["path"]):
                    findings.setdefault(name, event)
    assert result.status == bool(findings), result
    return findings


def judge(world, name, findings):
    """Holds a scrub's word on one name against the model."""
    record, file = world.records[name], world.files.get(name)
    if not file:
        if name in findings:
            assert findings[name]["state"] == "missing", f"{name} is gone: {findings[name]}"
        else:
            assert record.undecided or record.may_be_blank, f"laundered: {name} is not missed"
            world.drop(name)
        return

    # A link that the scrub had not yet reached is not listed.
    links = world.links(name)
    events = [findings[other] for other in links
              if other in findings and world.records[other] is record]
    world.may_learn(name)
    if not world.is_ordinary(name):
        world.expire(name)
    try:
        if record.undecided:
            if not findings.keys() & set(links):
                share_record(world, name)
        elif events:
            assert events[0]["state"] in ("corrupt", "modified"), f"false alarm: {events[0]}"
            record.displaced &= len(world.records_of(name)) > 1 or not record.may_match(file.data)
            record.reported(file, [(bad["offset"], bad["length"]) for bad in events[0]["ranges"]])
        else:
            assert record.may_match(file.data), "laundered: it differs, and is not reported"
            record.settle(file)
    except AssertionError as error:
        raise AssertionError(f"{name}: {error}") from None
    world.counts["undecided" if record.undecided else "reported" if events else "passed"] += 1


def share_record(world, name):
    """All the names of the inode have one record, of what it holds now."""
    record = Record()
    record.settle(world.files[name])
    for other in world.links(name):
        world.records[other] = record
        world.expire(other)


def scrub(world):
    findings = findings_in(world, world.volume.verify())
    world.note("->", {name: event["state"] for name, event in sorted(findings.items())})
    world.records.update({name: Record() for name, record in world.vacated.items()
                          if record.undecided and name in findings})
    assert findings.keys() <= world.records.keys(), "false alarm: for a name that is not in use"
    for name in list(world.records):
        judge(world, name, findings)
    for record in world.records.values():
        record.unseen = False
    world.vacated, world.is_fresh_copy = {}, False
    world.unpin()
    world.review()
    world.commit()


def scrub_one(world):
    name = world.pick(lambda name: world.is_movable(name) and len(world.links(name)) == 1)
    findings = findings_in(world, world.volume.verify(path=world.outside(name)))
    world.note("->", *(event["state"] for event in findings.values()))
    judge(world, name, findings)
    world.commit()


def accept(world):
    def suits(name):
        return (name in world.records and world.records[name].disturbed
                and not world.records[name].unseen)

    doubtful = [name for name in NAMES if suits(name) and not world.is_ordinary(name)]
    name = world.pick(lambda name: name in doubtful if doubtful else suits(name), focus=False)
    names = world.links(name) if name in world.files else [name]
    result = world.volume.ctl("accept", *map(world.outside, names[1:]),
                              path=world.outside(names[0]))
    assert result.status == 0, result
    if name in world.files:
        share_record(world, name)
    else:
        world.drop(name)
    world.commit()


def write_backup(world, backup):
    """Some files are as recorded, some damaged, and some as on the disk. Returns the first."""
    shutil.rmtree(backup, ignore_errors=True)
    backup.mkdir()
    good = set()
    for name, record in world.records.items():
        kind = world.random.choice(["good", "good", "damaged", "current"])
        if kind == "current" and name in world.files:
            data = world.files[name].data
        elif not record.versions:
            continue
        elif kind == "damaged":
            data = b"".join(world.random.choice([piece, bytes(SEGMENT)[:len(piece)]])
                            for piece in split(record.content(world.random)))
        else:
            data = record.content(world.random)
            good.add(name)
        (backup / name).parent.mkdir(exist_ok=True)
        (backup / name).write_bytes(data)
    return good


def join(world, name, other):
    """A repair has made the missing `name` a hard link of `other`."""
    record, file = world.records[name], world.files[other]
    assert os.path.samefile(world.outside(name), world.outside(other))
    assert record.undecided or record.may_match(file.data), f"{name}: linked to other bytes"
    world.files[name], world.records[name] = file, world.records[other]
    world.expire(name)


def repair(world):
    """Of one name, or of all that have findings."""
    named = world.pick(lambda name: name in world.records and world.records[name].disturbed)
    options = world.random.choice([None, None, [], ["--state", "modified"]])
    world.note(*([] if options is None else ["and all others", *options]))
    record, backup = world.records[named], world.volume.directory / "backup"
    must_work = (named in write_backup(world, backup) and options is None and record.is_complete
                 and not (record.displaced or record.may_be_blank))
    before = {name: file.data for name, file in world.files.items()}
    inodes = {name: os.stat(world.outside(name)).st_ino for name in before}
    for name in before:
        world.may_learn(name)

    result = world.volume.ctl("repair", "--from", backup, *(options or []),
                              path=world.outside(named) if options is None else None)
    world.note("->", *(event["path"] for event in result.events if event["type"] == "repaired"))
    assert result.status in (0, 1) or record.undecided or record.may_be_blank, result
    linked = {event["path"]: event["linked_to"] for event in result.events if "linked_to" in event}
    for name, record in list(world.records.items()):
        if name in linked or name not in before and not os.path.exists(world.outside(name)):
            continue
        file = world.files.get(name)
        if os.stat(world.outside(name)).st_ino != inodes.get(name):
            record = copy.deepcopy(record)
            record.unseen = True
            file = world.add(name, record)
        world.load(name)
        world.expire(name)
        if not record.undecided and not record.displaced:
            try:
                record.repaired(before.get(name, b""), file.data)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None
        if file.data != before.get(name):
            world.counts["repaired"] += 1
            record.allow_mtime(file.mtime)
        world.may_learn(name)
    for name, other in linked.items():
        join(world, name, other)
    assert not must_work or result.status == 0 and world.records[named].may_match(
        world.files[named].data), f"a good copy did not repair it: {result}"
    world.review()
    world.commit()


def mount_again(world):
    if world.random.random() < 0.2:
        world.note("and scrub offline")
        scrub(world)
    world.mount()


def remount(world):
    world.volume.unmount()
    world.commit()
    mount_again(world)


def kill(world):
    world.volume.kill()
    world.killed()
    mount_again(world)


def copy_volume(world):
    """With its catalog, and the episode goes on in the copy."""
    if any(record.unseen for record in world.records.values()):
        raise Skip
    source = world.volume.source
    world.volume.unmount()
    world.commit()
    subprocess.run(["cp", "-a", source, f"{source}-copy"], check=True)
    shutil.rmtree(source)
    os.rename(f"{source}-copy", source)
    world.is_fresh_copy = True
    for name in world.files:
        if len(world.records_of(name)) > 1:
            world.give_up(name)  # nothing tells whose inode it was
    mount_again(world)


STEPS = {scrub: 1.6, scrub_one: 0.6, accept: 0.4, repair: 0.5, remount: 0.1, kill: 0.6,
         copy_volume: 0.2}
