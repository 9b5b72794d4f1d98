"""For a test whose cases take seconds each and differ little."""

import pytest


def sweep(in_ci, slow):
    """The values of a parameter. CI leaves out those that are `slow`."""
    return [*in_ci, *(pytest.param(each, marks=pytest.mark.slow) for each in slow)]
