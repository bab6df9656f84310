"""Plans: from the file a person wrote to the Tasks it describes."""
