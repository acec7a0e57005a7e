"""The saved folder, and the formats of earlier releases."""
