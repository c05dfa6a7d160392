"""One pass through the encoder must serve the classifier's step and the model's."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import SGD

from . import Verdict, checker, close


def _reference(
    encoder: nn.Module,
    decoder: nn.Module,
    classifier: nn.Module,
    opt_model: SGD,
    opt_classifier: SGD,
    x: Tensor,
    domain: Tensor,
    classifier_first: bool = True,
    confusion: float = 0.3,
) -> None:
    opt_classifier.zero_grad()
    F.cross_entropy(classifier(encoder(x)), domain).backward()
    if classifier_first:
        opt_classifier.step()
    z = encoder(x)
    opt_model.zero_grad()
    total = F.mse_loss(decoder(z), x) - confusion * F.cross_entropy(classifier(z), domain)
    total.backward(inputs=opt_model.param_groups[0]["params"])
    opt_model.step()
    if not classifier_first:
        opt_classifier.step()


def _one_step(train_step: Callable[..., object]) -> tuple[dict[str, Tensor], int]:
    """Each network's weights after a step from a fixed start, and the encoder's call count."""
    torch.manual_seed(0)
    nets = {"encoder": nn.Linear(8, 4), "decoder": nn.Linear(4, 8), "classifier": nn.Linear(4, 3)}
    encoder, decoder, classifier = nets.values()
    opt_model = SGD([*encoder.parameters(), *decoder.parameters()], lr=0.3)
    opt_classifier = SGD(classifier.parameters(), lr=0.3)
    batches = [(torch.randn(16, 8), torch.randint(3, (16,))) for _ in range(2)]
    start = [{name: value.clone() for name, value in n.state_dict().items()} for n in nets.values()]
    # A first step leaves in `.grad` whatever this answer leaves there for the next.
    train_step(encoder, decoder, classifier, opt_model, opt_classifier, *batches[0])
    for net, weights in zip(nets.values(), start, strict=True):
        net.load_state_dict(weights)
    calls = []
    encoder.register_forward_hook(lambda *_: calls.append(1))
    train_step(encoder, decoder, classifier, opt_model, opt_classifier, *batches[1])
    return {name: net.weight.detach() for name, net in nets.items()}, len(calls)


@checker(
    {
        "inplace operation": "a step overwrote weights that a later backward pass needs.",
        "second time": "the first backward pass frees a graph that the second needs.",
    }
)
def check(train_step: Callable[..., object]) -> Verdict:
    weights, calls = _one_step(train_step)

    def matches(name: str, **options: object) -> bool:
        return close(weights[name], _one_step(partial(_reference, **options))[0][name])

    if calls > 1:
        return Verdict(False, f"call the encoder once, not {calls} times.")
    if not matches("classifier"):
        return Verdict(False, "the classifier should step on its own error, and on nothing else.")
    if not matches("decoder"):
        return Verdict(False, "the decoder should take one step on the reconstruction error.")
    if matches("encoder") or matches("encoder", classifier_first=False):
        return Verdict(True, "every gradient is right, with one pass through the encoder.")
    if matches("encoder", confusion=0):
        return Verdict(False, "the confusion term sends the encoder no gradient. Is it attached?")
    return Verdict(False, "the encoder's gradient is wrong. Does the classifier's own leak in?")
