"""The native half of the table engine. Importing the kernel loads numpy and LLVM."""
