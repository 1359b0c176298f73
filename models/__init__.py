"""The models that ship with genelang."""
