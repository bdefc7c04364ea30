"""Human reading sessions, and the statistics of reader studies."""
