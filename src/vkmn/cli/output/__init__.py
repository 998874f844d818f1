"""Terminal text, tables and explanation images."""
