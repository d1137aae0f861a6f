"""The Model Context Protocol. Only `protocol` imports the SDK, which is slow to load."""
