"""An ordinary script, which knows nothing of the patch."""

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

config = LlamaConfig(
    vocab_size=32, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
)
model = AutoModelForCausalLM.from_config(config)
print(type(model).__name__)
model(torch.tensor([[1, 2, 3]]))
