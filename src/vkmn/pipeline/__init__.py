"""From a question and an optional image to one `Answer`. Start reading at `answerer.py`."""
