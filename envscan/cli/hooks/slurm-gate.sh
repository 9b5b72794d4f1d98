#!/bin/sh
# envscan's gate for a Slurm batch script. Source it, or paste it, after activating the environment:
#
#     #SBATCH --requeue --open-mode=append
#     . ./envscan-gate.sh
#
# It scans each node of the job. An environment fault fails the job. A node fault requeues it without that
# node, up to @RETRIES@ times. It never drains: that is for an administrator's --node-only hooks, the Prolog and
# HealthCheckProgram that `envscan hook slurm --kind prolog` and `--kind health-check` print.

envscan_strict=@STRICT@  # whether the job fails if envscan is missing or killed

# Each node answers with a line, because srun's own status is only the highest, and names no node.
envscan_ask_nodes() (
    unset SLURM_GPU_BIND SLURM_TRES_BIND SLURM_NTASKS_PER_GPU SLURM_NTASKS_PER_TRES
    # One task a node; but where GPUs are granted by the task, only the job's own tasks reach them all.
    if [ -z "${SLURM_GPUS_PER_TASK:-}" ]; then
        set -- --nodes="$envscan_nodes" --ntasks="$envscan_nodes" --ntasks-per-node=1
    fi
    # shellcheck disable=SC2016
    srun --job-name=envscan --kill-on-bad-exit=0 --mpi=none --export=ALL "$@" \
        /bin/sh -c '"$@" >&2; echo "envscan-status $? $SLURMD_NODENAME"' sh \
        @CHECK@ </dev/null
)

envscan_nodes_with() {
    printf '%s\n' "$envscan_answers" | sed -n "s/.*envscan-status $1 //p" | sort -u
}

envscan_requeue_without() {
    envscan_job=$SLURM_JOB_ID
    if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then  # one task's plain id stands for the whole array
        envscan_job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
    fi
    envscan_before=$(scontrol show job "$envscan_job" | sed -n 's/^ *ReqNodeList=.* ExcNodeList=\([^( ]*\).*/\1/p')
    envscan_excluded=${envscan_before:+$envscan_before,}$1
    # A job that excludes too much would wait for ever.
    envscan_all=$(sinfo --noheader --Node --format=%N --partition="${SLURM_JOB_PARTITION:-}")
    if [ -n "$envscan_all" ]; then
        envscan_left=$(printf '%s\n' "$envscan_all" | grep -c -v -x -F "$(scontrol show hostnames "$envscan_excluded")")
        if [ "$envscan_left" -lt "$envscan_nodes" ]; then
            echo "envscan: $1 is at fault, and the partition has too few other nodes" >&2
            return
        fi
    fi
    echo "envscan: requeueing job $envscan_job without $1" >&2
    # Only a pending job takes a new list, and requeueing sends this script SIGTERM.
    trap '' TERM
    scontrol requeue "$envscan_job" && scontrol update JobId="$envscan_job" ExcNodeList="$envscan_excluded"
}

envscan_nodes=${SLURM_JOB_NUM_NODES:-1}
envscan_answers=$(envscan_ask_nodes) || true
envscan_sick=$(envscan_nodes_with 3 | paste -s -d , -)
if [ -n "$envscan_sick" ]; then
    if [ "${SLURM_RESTART_COUNT:-0}" -ge @RETRIES@ ]; then
        echo "envscan: $envscan_sick is at fault, and the job has no retries left" >&2
    else
        envscan_requeue_without "$envscan_sick" || true
    fi
    exit 3
elif [ -n "$(envscan_nodes_with 1)" ]; then
    exit 1
elif [ -n "$(envscan_nodes_with 2)" ]; then
    exit 2  # bad options, or no scan under `strict`: a retry would end the same way
elif [ "$(envscan_nodes_with 0 | grep -c '')" != "$envscan_nodes" ]; then
    echo "envscan: warning: envscan did not run to its end on every node" >&2
    if "$envscan_strict"; then exit 2; fi
fi
