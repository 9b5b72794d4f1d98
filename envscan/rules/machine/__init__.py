"""Is this node fit for the job? An error owned by the node can drain it, so each needs proof."""
