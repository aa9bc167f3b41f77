"""Watch folders. Paths are relative to the watched folder, with '' for the folder itself, unless said."""
