"""CPU time of reloading a table in which 1% of the prices changed, and scaling with homonyms.

python benchmarks/reload.py [ROW_COUNT]
"""

import sys
import tempfile
import time
from pathlib import Path

from vkmn import KnowledgeBase


def measure_reload(row_count, column_count, has_ids):
    """Return the seconds of the reload. Without ids, ten rows share each name."""
    headings = ["sku" if has_ids else "batch", "name", "price"]
    headings += [f"feature {index}" for index in range(column_count - 3)]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "stock.csv")
        with KnowledgeBase(Path(directory, "stock.kb"), create=True) as knowledge_base:
            for version in range(2):
                lines = [",".join(headings)]
                for row in range(row_count):
                    cells = [f"K{row}", f"Item {row}"] if has_ids else ["a", f"Item {row // 10}"]
                    cells.append(str(row + version * (row % 100 == 0) * row_count))
                    cells += [f"v{row * (index + 2) % 997}" for index in range(column_count - 3)]
                    lines.append(",".join(cells))
                path.write_text("\n".join(lines))
                start = time.process_time()
                knowledge_base.add_files([path])
            return time.process_time() - start


def main():
    row_count = int(sys.argv[1]) if sys.argv[1:] else 200_000
    print(f"{row_count} rows, 8 columns: {measure_reload(row_count, 8, True):.2f} s", flush=True)
    for column_count in (20, 80):
        seconds = measure_reload(row_count // 100, column_count, False)
        print(f"{row_count // 100} homonyms, {column_count} columns: {seconds:.2f} s")


if __name__ == "__main__":
    main()
