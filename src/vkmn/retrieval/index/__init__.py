"""The in-memory fact index, and its synchronization with an edited knowledge base."""
