# Arguments: the GPUs needed, then variables for the scan, which inherits none. Sets `reason`.
# Only status 3 counts: a scan that fails is no reason to take a node out.
node_is_sick() {
    needed=$1
    shift
    report=$(cd / && env -i PATH="$PATH" SLURMD_NODENAME="${SLURMD_NODENAME:-}" "$@" \
        @CHECK@ --gpus "$needed" </dev/null)
    status=$?
    case $status in
        0) return 1 ;;
        3) ;;
        *)
            logger -t envscan "the node check ended with status $status; the node stays in service" 2>/dev/null
            return 1
            ;;
    esac
    finding=$(printf '%s\n' "$report" | sed -n 's/^error //p' | head -n 1 | tr -d \" | cut -c 1-200)
    reason="envscan: ${finding:-node fault}"
}
