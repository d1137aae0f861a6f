"""Word processors' files, presentations, books and web pages."""
