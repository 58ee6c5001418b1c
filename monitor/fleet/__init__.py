"""Every machine's numeric state, the loop that advances it, and its history. No I/O."""
