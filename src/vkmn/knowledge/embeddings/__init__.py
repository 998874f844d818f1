"""The graph, word tables and link prediction metrics behind entry embeddings."""
