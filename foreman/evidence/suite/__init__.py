"""Reading tests in any language, and comparing two versions of them."""
