#!/bin/sh
# envscan's gate for a PBS job script. Source it, or paste it, after activating the environment:
#
#     #PBS -r y
#     cd "$PBS_O_WORKDIR"
#     . ./envscan-gate.sh
#
# It scans the node that runs the script. An environment fault fails the job. A node fault asks for a rerun,
# up to @RETRIES@ times; where users may not call qrerun, it fails the job. It never takes a node offline: that is
# for an administrator's --node-only prologue, which `envscan hook pbs --kind prolog` prints.

@ATTEMPT@
case $envscan_status in
    1) exit 1 ;;
    2) exit 2 ;;  # no scan, under `strict`: a retry would end the same way
    3)
        if envscan_may_retry "$PBS_JOBID"; then qrerun "$PBS_JOBID" || true; fi
        exit 3
        ;;
esac
