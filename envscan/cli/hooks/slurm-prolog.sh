#!/bin/sh
# envscan as Slurm's Prolog. Install it on every node, writable by root alone, and add to slurm.conf:
#
#     Prolog=/etc/slurm/envscan-prolog.sh
#     SchedulerParameters=nohold_on_prolog_fail
#
# It judges the GPUs that Slurm gave the job. Only a node fault fails it: the node is drained with the
# finding as its reason, and Slurm requeues the job. Each retry costs a sick node, so retries end.

@SLURM@

# Slurm sets this itself. A job without GPUs has none, and cannot be failed by one.
[ -n "${CUDA_VISIBLE_DEVICES:-}" ] || exit 0
gpus=$(($(printf '%s\n' "$CUDA_VISIBLE_DEVICES" | tr , '\n' | wc -l)))

@NODE@

if node_is_sick "$gpus" CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES" SLURM_JOB_GPUS="${SLURM_JOB_GPUS:-}"; then
    "$scontrol" update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$reason"
    exit 3
fi
exit 0
