"""Records a live module as a program, from three runs on graphs of different sizes."""
