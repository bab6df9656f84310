"""What decides how tests run, and which: scripts, manifests, CI files and the recipe."""
