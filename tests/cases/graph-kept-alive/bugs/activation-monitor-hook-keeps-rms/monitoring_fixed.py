import collections
import functools


class ActivationMonitor:
    def __init__(self, model, paths):
        self.history = collections.defaultdict(list)
        for path in paths:
            model.get_submodule(path).register_forward_hook(functools.partial(self.record, path))

    def record(self, path, module, args, output):
        self.history[path].append(output.detach().square().mean().sqrt())

    def peaks(self):
        return {path: max(values).item() for path, values in self.history.items()}
