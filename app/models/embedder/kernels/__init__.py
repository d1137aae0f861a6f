"""Fused int8 kernels in C, which run a whole tower in one call."""
