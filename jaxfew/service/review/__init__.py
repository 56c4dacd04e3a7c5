"""A model at work: its verdicts, the marks that people give them, and learning from those."""
