"""One module for each figure, and the style that they share."""
