"""Which nodes to ask about, the questions, and their replies as evidence."""
