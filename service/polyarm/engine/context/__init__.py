"""Context models: fitting them beside the service, and using them."""
