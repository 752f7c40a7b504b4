"""Source as tree-sitter reads it, in Python, JavaScript and TypeScript."""
