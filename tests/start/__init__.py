"""Loading patch sets, in this process and in its children."""
