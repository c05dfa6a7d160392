"""The gradient must pass through a frozen model and reach the prompt."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import GPT2Config, GPT2LMHeadModel

from . import Verdict, checker, close, gradients


@checker()
def check(prompt_loss: Callable[[GPT2LMHeadModel, Tensor, Tensor], Tensor]) -> Verdict:
    sizes = {"vocab_size": 128, "n_positions": 64, "n_embd": 32, "n_layer": 2, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    model.eval().requires_grad_(False)
    prompt, ids = nn.Parameter(0.02 * torch.randn(3, 32)), torch.randint(128, (2, 6))
    loss = prompt_loss(model, prompt, ids)
    inputs = torch.cat([prompt.expand(2, -1, -1), model.transformer.wte(ids)], dim=1)
    expected = F.cross_entropy(model(inputs_embeds=inputs).logits[:, 2:-1].mT, ids)
    if any(param.requires_grad for param in model.parameters()):
        return Verdict(False, "the model should stay frozen.")
    if not close(loss, expected):
        return Verdict(False, "the loss's value has changed.")
    if not close(gradients(loss, [prompt]), gradients(expected, [prompt])):
        return Verdict(False, "the prompt misses its gradient. What lies between it and the loss?")
    return Verdict(True, "the gradient passes through the frozen model and reaches the prompt.")
