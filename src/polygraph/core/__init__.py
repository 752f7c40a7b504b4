"""What every command shares: values, evidence, errors and settings."""
