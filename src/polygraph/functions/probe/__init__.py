"""The search for a failing input, and the certificate that makes it a finding."""
