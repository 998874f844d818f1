"""Conversion of table rows to records: headers, column roles, ids and row matching."""
