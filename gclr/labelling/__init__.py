"""`label`: what a codebook's wording, given labels and a budget of answers say about every node."""
