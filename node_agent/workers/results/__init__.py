"""Reading and verifying what a worker has done."""
