import lazypatch

lazypatch.replace("transformers:LlamaForCausalLM", lazypatch.ref("counting:CountingLlama"))
