"""Fold a graph's ops into boxes.

The graph does not say which module ran an op, only which parameters it used. So an op goes with
its parameter, and an op with none goes with the latest parameter upstream, unless it joins boxes.
"""

from collections import Counter, defaultdict
from typing import Any

from .ops import Op, OpGraph
from .outline import Box, Leaf, Outline, dotted, state_of
from .units import Unit, View, group

MOST_BOXES, SCREENFUL = 30, 14  # A column of 14 boxes fills a screen.
BOOKKEEPING = {"view", "reshape", "reshape_alias", "as_strided", "alias", "clone", "to_copy", "t"}
BOOKKEEPING |= {"transpose", "permute", "expand", "squeeze", "unsqueeze", "select", "slice"}
BOOKKEEPING |= {"split", "split_with_sizes", "unbind"}
Context = tuple[int, bool | None, int]  # the losses that reach an op, freed, the marks upstream
Key = tuple[str, Any, Context | None]  # role, owner, context: ops with equal keys share a box


class Folding:
    """Folds one graph, as often as asked."""

    def __init__(self, graph: OpGraph) -> None:
        self.graph = graph
        self.home: dict[Op, tuple[int, Any]] = {}  # when and which: the latest parameter upstream
        self.next: dict[Op | Leaf, tuple[int, Leaf]] = {}  # and the earliest downstream
        self.users: dict[Op, bool] = {}  # the ops that use a parameter: is it round a loop?
        self.context: dict[Op, Context] = {}
        pinned = [op for op in graph.ops if op.captions or op.title]
        bits = {op: 1 << index for index, op in enumerate(pinned[:4])}
        for position, op in enumerate(graph.ops):
            home: tuple[int, Any] = (-1, None)
            after = bits.get(op, 0)
            for source in op.inputs:
                if isinstance(source, Op):
                    after |= self.context[source][2]
                    home = max(home, self.home[source])
            used = [source for source in op.inputs if isinstance(source, Leaf)]
            if home[1] is not None and len(home[1].path) > 1:
                # An input that comes back in, as by a residual connection, starts nothing new.
                used = [leaf for leaf in used if len(leaf.path) > 1 or leaf.first_use == position]
            if used:
                own = max(used, key=lambda leaf: len(leaf.path))  # a weight, rather than an input
                self.users[op] = home[1] is not None and home[1].first_use >= own.first_use
                if self.users[op] and op.name != graph.ops[own.first_use].name:
                    # No loop, but a second kind of use, as in the graph of a backward pass.
                    self.users[op], after = False, after | 1 << 4
                home = position, own
            self.home[op], self.context[op] = home, (op.losses, op.freed, after)
        for op in reversed(graph.ops):
            if later := self.home[op] if op in self.users else self.next.get(op):
                self.next.update({x: min(later, self.next.get(x, later)) for x in op.inputs})
        marked = [leaf for leaf in graph.leaves if leaf.captions]
        marked += [self.home[op][1] for op in pinned if op in self.users]
        ends = pinned + [end for cut in graph.cuts for end in cut[:2]]
        near = [self.home[end][1] if isinstance(end, Op) else end for end in ends]
        paths = [leaf.path for leaf in marked] + [x.path[:-1] or x.path for x in near if x]
        self.faulty = graph.cuts or any(item.captions for item in marked + pinned)
        self.focus = frozenset(map(dotted, paths))

    def fit(self) -> tuple[View, Outline]:
        """The most open view that fits a screen."""
        graph, losses = self.graph, len(self.graph.roots)
        deepest = max((len(leaf.path) - 1 for leaf in graph.leaves), default=0)
        room = MOST_BOXES if not deepest else 22 if losses < 2 and not self.faulty else SCREENFUL
        view = View(every_op=True)
        if len(graph.ops) < room and len((outline := self.fold(view)[0]).boxes) <= room:
            return view, outline
        room = min(MOST_BOXES - 4, SCREENFUL + 2 * (losses - 1) + len(self.focus))
        tries = [View(depth, focus=self.focus) for depth in range(deepest, 0, -1)]
        tries += [View(1, focus=self.focus, width=width) for width in (8, 4, 2, 1)]
        for view in (*tries, View(), View(width=4), View(width=1)):
            if len(group(graph.leaves, graph.kinds, view)) <= room:
                outline = self.fold(view)[0]
                if len(outline.boxes) <= (MOST_BOXES if view.width == 1 else room + 4):
                    break
        return view, outline

    def fold(self, view: View) -> tuple[Outline, list[list[Op]]]:
        """The outline under `view`, and the ops in each of its boxes."""
        graph = self.graph
        units = {x: unit for unit in group(graph.leaves, graph.kinds, view) for x in unit.leaves}
        keys = self._sort_ops(view, units)
        members: dict[Key, list[Op]] = defaultdict(list)
        uses: dict[Key, Counter[Leaf]] = defaultdict(Counter)

        def meet(item: Op | Leaf, context: Context | None = None) -> Key:
            if isinstance(item, Op):
                return keys[item]
            unit = units[item]
            key: Key = ("tensor", unit, None) if unit.is_tensor else ("module", unit, context)
            members.setdefault(key, [])  # Boxes are listed in the order in which they are met.
            uses[key][item] += 1
            return key

        links = {}
        for op in graph.ops:
            links.update({(meet(source, self.context[op]), keys[op]): 0 for source in op.inputs})
            members[keys[op]].append(op)
        ends = {name: [meet(end) for end in group] for name, group in graph.roots.items()}
        cuts = {(meet(a), b and meet(b), caption): 0 for a, b, caption in graph.cuts}
        drawn = {leaf for counts in uses.values() for leaf in counts}
        first_box = {key[1]: key for key in reversed(members) if key[0] == "module"}
        for leaf in graph.leaves:  # What the graph lacks is drawn too: that is the point.
            if leaf not in drawn:
                uses[first_box.get(units[leaf]) or meet(leaf)][leaf] += 0

        index = {key: number for number, key in enumerate(members)}
        boxes = [self._box(key, ops, uses[key], units) for key, ops in members.items()]
        edges = [(index[a], index[b]) for a, b in links if a != b]
        breaks = [(index[a], index[b] if b else len(boxes), caption) for a, b, caption in cuts]
        for name, last in ends.items():
            edges += [(index[key], len(boxes)) for key in dict.fromkeys(last)]
            shape = graph.roots[name][0].shape if len(last) == 1 else None
            boxes.append(box := Box("loss", name, shape, "" if last else "cut off", (name,)))
            box.captions = graph.notes.get(name, [])
            box.freed = any(boxes[index[key]].freed for key in last)
        outline = Outline(boxes, edges, breaks, list(ends), graph.leaves)
        return outline, [*members.values(), *[[]] * len(ends)]

    def _sort_ops(self, view: View, units: dict[Leaf, Unit]) -> dict[Op, Key]:
        keys: dict[Op, Key] = {}
        calls = Counter(self.home[op][1] for op in self.users)
        step, in_step = None, Counter[str]()
        for op in self.graph.ops:
            context, unit = self.context[op], units.get(self.home[op][1])
            sources = {keys[source] for source in op.inputs if isinstance(source, Op)}
            if op in self.users:
                step, in_step = self.home[op][1], Counter()
            inside = op in self.users or sources == {("module", unit, context)}
            if op.captions or op.title or (view.every_op and (not unit or unit.is_tensor)):
                keys[op] = "op", op, context
            elif op.name in BOOKKEEPING and len(op.inputs) == len(sources) == 1:
                keys[op] = sources.pop()
            elif unit and unit.exposed:  # The ops of a loop are told apart by their place in it.
                in_step[op.name] += 1
                place = (step, op.name, in_step[op.name])
                keys[op] = "op", place if calls[step] > 2 else op, context
            elif unit and not unit.is_tensor and (inside or self._next_unit(op, units) is unit):
                keys[op] = "module", unit, context
            else:
                keys[op] = "op", unit, context
        return keys

    def _next_unit(self, op: Op, units: dict[Leaf, Unit]) -> Unit | None:
        return units[self.next[op][1]] if op in self.next else None

    def _box(self, key: Key, ops: list[Op], uses: Counter[Leaf], units: dict[Leaf, Unit]) -> Box:
        (role, owner, context), leaves = key, list(uses)
        losses, freed, _ = context or (leaves[0].losses, False, 0)
        shown = [op for op in ops if op.name not in BOOKKEEPING] or ops[:1]
        box = Box(role, _listed([op.name for op in shown]), leaves=leaves, freed=bool(freed))
        box.shape = shown[-1].shape if ops else leaves[0].shape if role == "tensor" else None
        box.state = state_of(leaves) if leaves else self.graph.state_of(ops[0])
        if box.state == "reached" and not losses:  # Its parameters train, but not by this path.
            box.state = "cut off"
        box.losses = tuple(name for bit, name in enumerate(self.graph.roots) if losses >> bit & 1)
        box.overwritten = any(op.overwritten for op in ops)
        box.captions = list({text: 0 for item in ops + leaves for text in item.captions})
        if role != "op":
            box.path = owner.path
            box.title, box.about = owner.name or owner.kind, [owner.kind] * bool(owner.name)
        elif ops[0].title:
            box.title, box.about = ops[0].title, [ops[0].name]
        if role == "module" and ops:
            if shown[-1].name in ("addmm", "mm"):  # A Linear flattens its batch, then views it.
                box.shape = next((op.shape for op in ops if shown[-1] in op.inputs), box.shape)
            # Only a weight in the loop counts steps: nn.GRU uses another once for all of them.
            looped = [uses[self.home[op][1]] for op in ops if self.users.get(op)]
            if (calls := min(filter(None, looped or uses.values()), default=1)) > 1:
                box.recurrent = bool(looped)
                box.about.append(f"×{calls} steps" if box.recurrent else f"used ×{calls}")
            last = [op for op in shown if self._next_unit(op, units) is not owner]
            if tail := _listed(list({op.name: 0 for op in last if op not in self.users})):
                is_layer = all(leaf.path[:-1] == owner.path for leaf in leaves)
                box.about.append(f"{'then' if is_layer and calls < 3 else 'ends in'} {tail}")
        return box


def _listed(names: list[str]) -> str:
    parts = [name if n == 1 else f"{name} ×{n}" for name, n in Counter(names).items()]
    return ", ".join(parts if len(parts) <= 4 else [*parts[:2], "…", parts[-1]])
