"""One servicer for each file in `foreman/api/proto`, under the same name."""
