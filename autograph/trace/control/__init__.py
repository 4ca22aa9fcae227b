"""Control flow: traces blocks, and merges what they change."""
