"""OpenAI's Files and Vector Stores. A store is a collection, and a file in it is an item with the file's id."""
