"""What travels between vessel and shore. docs/mqtt.md is the specification."""
