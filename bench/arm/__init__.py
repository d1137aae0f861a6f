"""Runs the Arm kernels under qemu, for their tests and to count their instructions."""
