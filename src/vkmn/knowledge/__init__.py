"""The SQLite knowledge base and its file formats. It needs no model."""
