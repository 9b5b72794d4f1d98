"""How a draft is carried out: the commands of each tool, in an order that works."""
