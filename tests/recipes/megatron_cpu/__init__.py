"""The recipe against real torch and Megatron: 0.21 (`megatron`) and 0.16.1 (`heavy`)."""
