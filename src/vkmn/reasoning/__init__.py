"""Typed values, the operations that a question asks for, and their execution."""
