"""The work that is left, and the jobs that report on it."""
