"""Benchmarks beside peers. Each runs from the checkout, as `python -m bench.NAME`."""
