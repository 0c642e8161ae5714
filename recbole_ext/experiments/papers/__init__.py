"""`reproduce`: each paper's comparison, claims and verdicts."""
