"""Explain one attempt: its cause, findings and steps, and the page and JUnit file that show them."""
