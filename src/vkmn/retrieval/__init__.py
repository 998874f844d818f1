"""From a question and its candidate things to ranked facts and cells."""
