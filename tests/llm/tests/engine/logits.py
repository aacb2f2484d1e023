"""Prints as JSON the logits that transformers gives after each token, in float32 and in bfloat16.

Usage: logits.py FOLDER TOKEN...
"""

import json
import sys

import torch
from transformers import LlamaForCausalLM

folder, *tokens = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
ids = torch.tensor([[int(token) for token in tokens]], device=device)
results = []
for dtype in (torch.float32, torch.bfloat16):
    model = LlamaForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
    with torch.no_grad():
        results.append(model(ids).logits[0].float().tolist())
print(json.dumps(results))
