"""The runners that execute a graph, on the CPU or on the card."""
