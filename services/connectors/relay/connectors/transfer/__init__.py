"""What uploads and downloads have in common, whichever system is on the other side."""
