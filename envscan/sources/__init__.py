"""All I/O of a scan: each probe turns files, variables or a child's answer into facts."""
