"""The two sides of a copy. A push and a pull differ only in which machine runs which."""
