#!/bin/sh
# envscan as Slurm's health check. Install it on every node, writable by root alone, and add to slurm.conf:
#
#     HealthCheckProgram=/etc/slurm/envscan-health-check.sh
#     HealthCheckInterval=300
#
# It judges all GPUs, and expects as many as the node's Gres. A node fault drains the node, with the finding
# as its reason. It never resumes a node, nor replaces another reason.

@SLURM@

record=$("$scontrol" show node "$SLURMD_NODENAME")
field() { printf '%s\n' "$record" | sed -n "s/^ *$1=\([^ ]*\).*/\1/p" | head -n 1; }
case $(field State) in *DRAIN* | *DOWN* | *FAIL*) exit 0 ;; esac

# As in gpu:a100:4(S:0,1),gpu:v100:2,shard:8
gpus=0
for count in $(field Gres | sed 's/([^)]*)//g' | tr , '\n' | sed -n 's/^gpu\(:.*\)*:\([0-9][0-9]*\)$/\2/p'); do
    gpus=$((gpus + count))
done

@NODE@

if node_is_sick "$gpus"; then
    "$scontrol" update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$reason"
fi
exit 0
