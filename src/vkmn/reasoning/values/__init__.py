"""Parsers of typed cell values: flags, lists, quantities, dates and times."""
