"""HTTP routes, wire schemas and access checks."""
