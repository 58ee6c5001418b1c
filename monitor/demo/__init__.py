"""A broker, the daemon and a simulated plant on one computer, with a live view."""
