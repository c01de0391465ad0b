"""The networks that users build on. GCLR, which trains them, is in `gclr.methods.gclr`."""
