"""Carrying out what the interpreter asks for."""
