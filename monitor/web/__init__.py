"""HTTP: health, metrics, the API and the operator's console."""
