"""The loaded model as a service: one vector for each input."""
