"""Everything that outlives a process: rows, files and the job queue. Imports no torch."""
