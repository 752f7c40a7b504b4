"""What a machine is, and how one step of it runs."""
