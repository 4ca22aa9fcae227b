"""The tools that show users what became of their code. No ordinary call imports any of them."""
