"""The gRPC API that every operator goes through."""
