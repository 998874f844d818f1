"""Input size limits, each well above normal use."""

MAX_PIXELS = 200_000_000
MAX_QUESTION_CHARACTERS = 1_000
MAX_CHOICES = 100
MAX_FIELD_CHARACTERS = 10_000
MAX_PARSED_FIELD_CHARACTERS = 50_000_000  # in any column of a CSV file, even a skipped one
MAX_CELLS = 50_000_000  # for JSON and sheets, where empty cells use no space in the file
MAX_TABLE_BYTES = 500_000_000  # for a workbook or gzip file, the decompressed size
MAX_COMPRESSION_RATIO = 200  # tables compress 5 to 30 times, decompression bombs 1,000 times
MAX_EXTRACTED_BYTES = 30_000_000_000  # for a downloaded archive; COCO's largest holds about 19 GB
MAX_FILES = 1_000_000
