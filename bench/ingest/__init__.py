"""What adding costs in memory and time, and how well the server answers meanwhile."""
