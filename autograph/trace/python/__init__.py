"""Python's data model on traced values: operators, attributes, containers and calls."""
