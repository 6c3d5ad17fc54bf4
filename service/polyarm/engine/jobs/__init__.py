"""Work that nobody waits for, done in pieces that fit between batches of traffic."""
