"""The CUDA libraries that torch loads, and the toolchain that builds its extensions."""
