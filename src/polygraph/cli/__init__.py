"""The command line: parses a request, calls one command, renders its report."""
