"""Lines of numbers, which all the text formats are made of."""
