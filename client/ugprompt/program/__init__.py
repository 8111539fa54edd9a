"""A model as data: a list of operations from fixed tables, and the weights that they use."""
