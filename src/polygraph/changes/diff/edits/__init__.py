"""What the text of a change says: which files and statements differ, and what can reach them."""
