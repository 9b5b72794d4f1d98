"""Facts, faults, steps, the report and versions: values, with no I/O."""
