"""The ordering of probes and checks: from a request to a snapshot, and from that to its faults."""
