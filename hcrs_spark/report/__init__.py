"""The audit: its figures, and their forms for the terminal, the browser and programs."""
