"""What `crossfind bench` measures: this machine's rates, and the cost of indexing a folder."""
