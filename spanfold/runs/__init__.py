"""What can be done with stored runs: read, sum up, compare, delete and rebuild them."""
