"""Predictions: from a request's bytes to its scores, with no database call on the way."""
