"""Exported chats, which are cut into conversations."""
