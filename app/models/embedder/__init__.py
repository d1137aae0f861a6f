"""Turns texts, pictures, sounds and videos into vectors."""
