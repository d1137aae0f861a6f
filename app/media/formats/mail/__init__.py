"""Messages and mailboxes, as mail programs save them."""
