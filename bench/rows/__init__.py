"""One module for each row of the table, with a function `make(rig) -> Row`."""
