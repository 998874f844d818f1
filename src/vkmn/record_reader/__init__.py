"""The cross-encoder that classifies a question and scores a record's cells against it."""
