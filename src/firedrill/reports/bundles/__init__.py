"""Write, read and verify what is stored of one attempt: its bundle and its retained world."""
