"""Head CT triage: moves suspected intracranial haemorrhage to the top of the reading list."""

__version__ = "0.1.0"

DISCLAIMER = "ichtriage is not a cleared medical device. Its results are not a diagnosis."
