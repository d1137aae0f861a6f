"""What a person knows about a file: its date, kind, people and companions."""
