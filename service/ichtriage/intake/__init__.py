"""Takes in images, by C-STORE or STOW-RS."""
