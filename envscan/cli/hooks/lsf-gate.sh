#!/bin/sh
# envscan as an LSF job's pre-execution command. Make it executable, and submit with the environment active:
#
#     bsub -E "$PWD/envscan-gate.sh" ...
#
# It scans the job's first node. An environment fault ends the job (status 99). A node fault sends it back to
# be dispatched again (any other status), up to @RETRIES@ times. It never closes a host.

cd "${LS_SUBCWD:-.}" || true

@ATTEMPT@
case $envscan_status in
    1) exit 99 ;;
    2) exit 99 ;;  # no scan, under `strict`: a retry would end the same way
    3) if envscan_may_retry "$LSB_JOBID.${LSB_JOBINDEX:-0}"; then exit 3; else exit 99; fi ;;
esac
