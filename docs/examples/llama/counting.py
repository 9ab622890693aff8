from transformers import LlamaForCausalLM


class CountingLlama(LlamaForCausalLM):
    def forward(self, input_ids, **kwargs):
        print(f"{input_ids.numel()} tokens")
        return super().forward(input_ids, **kwargs)
