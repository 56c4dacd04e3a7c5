"""The examples of a table model, and everything between their cells and a kernel."""
