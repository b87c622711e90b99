"""The operator's page, and the analysis of a capture that is dropped on it."""
