"""What every layer needs. Importing this package loads no library."""
