#!/bin/sh
# envscan's gate for a Grid Engine job script. Source it, or paste it, after activating the environment:
#
#     #$ -S /bin/sh -cwd -r y
#     . ./envscan-gate.sh
#
# It scans the node that runs the script. An environment fault puts the job in the error state (status 100).
# A node fault reschedules it (status 99), up to @RETRIES@ times. No other status comes from it, since from a prolog
# that would put the whole queue in the error state.

@ATTEMPT@
case $envscan_status in
    1) exit 100 ;;
    2) exit 100 ;;  # no scan, under `strict`: a retry would end the same way
    3) if envscan_may_retry "$JOB_ID.${SGE_TASK_ID:-undefined}"; then exit 99; else exit 100; fi ;;
esac
