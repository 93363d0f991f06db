"""This package holds the server's lasting data: the database and the object store."""
