"""Values in memory, as the support library reads and writes them."""
