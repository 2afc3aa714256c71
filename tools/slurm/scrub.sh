#!/usr/bin/env bash
# Scrubs as a Slurm job array. docs/cluster.md describes it.
set -euo pipefail

usage="Usage: ${0##*/} [OPTION...] N [CRCFS-VERIFY-OPTION...] PATH...
Check an unmounted volume or a snapshot as a Slurm job array of N shards. Wait for them, and print
their findings and one summary.

      --sbatch OPTION  pass it to sbatch, as in --sbatch --time=8:00:00; may be repeated
      --output DIR     keep the shards' output in a new directory under DIR (default .), which
                       every node must be able to write to; it is removed if all is well
      --json, -q, -v   as in crcfs-verify

Exit status: 0 clean, 1 open findings, 2 could not check it all or a shard is absent, 3 both."

longest_pause=30 # seconds between looks at the queue

# Slurm's commands take defaults from the environment. Those of squeue and scancel could hide the
# job from them. Of sbatch's, these would take the waiting or the shards' streams from this script;
# the others, such as the account and partition, are the user's to choose.
unset "${!SQUEUE_@}" "${!SCANCEL_@}" SBATCH_WAIT SBATCH_INPUT SBATCH_ERROR

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 2
}

# What each task of the array runs. Its arguments are N, the directory, and the command.
task_script() {
    cat <<'END'
#!/bin/sh
count=$1 directory=$2 program=$3
shift 3
exec "$program" --json --shard "$SLURM_ARRAY_TASK_ID/$count" "$@" \
    >"$directory/$SLURM_ARRAY_TASK_ID.json"
END
}

# A controller that does not answer may be restarting, and its jobs run on meanwhile.
is_queued() {
    local jobs
    jobs=$(squeue --all --me --noheader --format=%F "${cluster[@]}") || return 0
    grep -qx "$job" <<<"$jobs"
}

# Sleeps in the background, as bash would otherwise hold a signal until the sleep had ended.
await_job() {
    local pause=0
    while [ -z "$stopped" ] && is_queued; do
        pause=$((pause < longest_pause ? pause + 1 : pause))
        sleep "$pause" >/dev/null 2>&1 &
        wait $! || kill $! 2>/dev/null || true
    done
    [ -z "$stopped" ] || scancel "${cluster[@]}" "$job" || say "job $job may still be running"
}

# Every shard lists the whole tree, so most messages come N times.
show_messages() {
    find "$directory" -name '*.log' -exec cat {} + | awk '!seen[$0]++' >&2
}

for_sbatch=() for_report=() parent=.
while [[ ${1-} == -* ]]; do
    case $1 in
    --sbatch | --output)
        [ $# -ge 2 ] || die "$1 needs a value; try --help"
        if [ "$1" = --sbatch ]; then for_sbatch+=("$2"); else parent=$2; fi
        shift
        ;;
    --sbatch=*) for_sbatch+=("${1#*=}") ;;
    --output=*) parent=${1#*=} ;;
    --json | -q | --quiet | -v | --verbose) for_report+=("$1") ;;
    -h | --help) echo "$usage" && exit ;;
    *) die "$1: unknown option; those of crcfs-verify go after N" ;;
    esac
    shift
done
[ $# -ge 2 ] || die "needs a number of shards and a PATH; try --help"
count=$1
shift
[[ $count =~ ^[1-9][0-9]*$ ]] || die "$count: is not a number of shards, such as 8"
for program in crcfs-verify sbatch squeue scancel; do
    command -v "$program" >/dev/null || die "$program: is not on PATH"
done
verify=$(realpath -s "$(command -v crcfs-verify)")

# It is new, so that no output of an earlier scrub can stand in for an absent shard.
directory=$(place=$(realpath -- "$parent") && mktemp -d "$place/crcfs-scrub.XXXXXX") ||
    die "$parent: cannot make a directory there; name another with --output"

stopped=
trap 'stopped=yes' INT TERM HUP
if ! job=$(task_script | sbatch --parsable --job-name=crcfs-scrub --array="1-$count" \
    --output="${directory//%/%%}/%a.log" "${for_sbatch[@]}" \
    /dev/stdin "$count" "$directory" "$verify" "${for_report[@]}" "$@"); then
    rmdir "$directory" || true
    die "sbatch did not take the job, so nothing was checked"
fi
cluster=()
[[ $job != *\;* ]] || cluster=(--clusters="${job#*;}")
job=${job%;*}
await_job
trap - INT TERM HUP

# Slurm's word on the tasks is not needed: a shard counts only if its output is whole.
show_messages || true
shopt -s nullglob
outputs=("$directory"/*.json)
status=0
if [ ${#outputs[@]} = 0 ]; then
    say "no shard of job $job has run; can the nodes write to $directory?"
    status=2
else
    "$verify" --merge "${for_report[@]}" "${outputs[@]}" || status=$?
fi

if [ $status = 0 ]; then
    rm -r "$directory" || true
else
    say "the output of job $job is kept in $directory"
fi
exit $((status > 3 ? 2 : status))
