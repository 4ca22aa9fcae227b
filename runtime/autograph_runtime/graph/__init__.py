"""The intermediate representation: types, nodes, and analyses of them."""
