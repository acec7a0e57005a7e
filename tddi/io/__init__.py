"""Users' files, folders, Hub sets and tables, and the roles of their columns."""
