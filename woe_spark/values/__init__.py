"""How a raw value becomes the number or level that is binned, the same way on every engine."""
