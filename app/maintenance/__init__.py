"""Export, import, check, repair and doctor."""
