"""Other libraries' objects: reading them as NumPy arrays, and naming them in errors."""
