"""A .klm model as data on the host: reading it, writing it, and checking that it is safe to run."""
