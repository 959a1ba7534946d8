"""From the records of an archive to a paper's table, figures and methods."""
