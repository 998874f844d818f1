"""The schema, queries and transactional edits behind `KnowledgeBase`."""
