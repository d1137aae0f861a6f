"""LocalAI's gRPC backend protocol."""
