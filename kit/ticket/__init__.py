"""`kit repro`: from a ticket as it was posted to a report, a notebook and a params file."""
