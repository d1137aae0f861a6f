"""Search speed: crossfind over HTTP, beside a Chroma server, LanceDB and bare hnswlib."""
