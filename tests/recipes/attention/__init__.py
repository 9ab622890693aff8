"""Attention surgery on tiny, randomly initialised Hugging Face models."""
