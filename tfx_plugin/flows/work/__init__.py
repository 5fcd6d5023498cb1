"""One worker at a time, sent back until its work holds; and the orders and judges that other flows share."""
