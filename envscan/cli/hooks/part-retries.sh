envscan_strict=@STRICT@  # whether the job fails if envscan is missing or killed

# Counts the job's attempts in a file, as the scheduler does not tell. Where it cannot count, it says no.
envscan_may_retry() {
    envscan_tally=${HOME:-/nonexistent}/.cache/envscan-retries/$1
    if mkdir -p "${envscan_tally%/*}" && echo attempt >>"$envscan_tally" &&
        [ "$(grep -c '' "$envscan_tally")" -le @RETRIES@ ]; then
        return 0
    fi
    rm -f "$envscan_tally" || true
    echo "envscan: this node is at fault, and the job has no retries left" >&2
    return 1
}

envscan_status=0
@CHECK@ </dev/null || envscan_status=$?
if [ "$envscan_status" -gt 3 ]; then
    echo "envscan: warning: envscan did not run to its end (status $envscan_status)" >&2
    if "$envscan_strict"; then envscan_status=2; else envscan_status=0; fi
fi
