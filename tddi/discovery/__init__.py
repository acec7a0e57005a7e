"""Contexts without domain labels: time windows, split where they mix domains and merged where they recur."""
