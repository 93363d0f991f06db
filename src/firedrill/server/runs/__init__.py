"""This package manages a hosted run, from its creation to the deletion of its evidence."""
