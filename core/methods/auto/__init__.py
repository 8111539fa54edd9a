"""Method `auto`: finds out what kind of shift it faces, and keeps a prompt only on evidence."""
