"""Speed, latency, memory and disk of the daemon, through Mosquitto, beside two peers."""
