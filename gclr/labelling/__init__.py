"""`label`: what a codebook's wording, given labels and a budget of answers say about every node."""

KEPT_CLASSES = 8  # for each node: its likeliest
