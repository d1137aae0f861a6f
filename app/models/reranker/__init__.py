"""A query and a text in, how well the text answers it out."""
