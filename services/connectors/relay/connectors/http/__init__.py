"""http.request."""
