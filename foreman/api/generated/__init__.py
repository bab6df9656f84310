"""The stubs that `make proto` writes from `foreman/api/proto`. Never edit them."""
