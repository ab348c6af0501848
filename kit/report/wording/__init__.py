"""Put the answers into words, which the terminal, the comment and the page share."""
