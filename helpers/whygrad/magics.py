"""`%load_ext whygrad`: explain errors as they happen, and add `%%whygrad` and `%whygrad`."""

import ast
import linecache
import re
import sys
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class

from .analysis.evidence import stack
from .report import display
from .watching import Watch, explain


@magics_class
class WhygradMagics(Magics):
    shell: Any
    across_cells: Watch | None = None

    @line_cell_magic
    def whygrad(self, line: str, cell: str | None = None) -> Any:
        """`%%whygrad [IGNORE...]` watches one cell. `%whygrad on [IGNORE...]` and `off`, many."""
        if cell is not None:
            return self._run(cell, line.split())
        match line.split():
            case ["on", *ignore]:
                self.stop()
                self.across_cells = Watch(ignore)
                self.across_cells.__enter__()
            case ["off"]:
                self.stop()
            case _:
                raise UsageError("use `%whygrad on`, `%whygrad off`, or `%%whygrad` atop a cell")
        return None

    def stop(self) -> None:
        watch, self.across_cells = self.across_cells, None
        if watch is not None:
            watch.__exit__(None, None, None)

    def before_cell(self, info: Any) -> None:
        """`%%time` keeps no source for what it runs, and a finding needs to quote it."""
        if timed := re.search(r"(?ms)^%%time\b[^\n]*\n(.*)", info.raw_cell or ""):
            lines = self.shell.transform_cell(timed[1]).splitlines(keepends=True)
            linecache.cache["<timed exec>"] = (len(timed[1]), None, lines, "<timed exec>")

    def after_cell(self, result: Any) -> None:
        error = getattr(result, "error_in_exec", None)
        if self.across_cells is not None:
            self.across_cells.conclude(error, least=3)  # Fewer steps may be a loop run by hand.
            self.across_cells.look_again()
        elif error is not None and id(error) != Watch.last_concluded:
            for finding in explain(error).findings:
                display.show(finding)
        Watch.last_concluded = 0

    def _run(self, cell: str, ignore: list[str]) -> Any:
        """Run the cell here: `run_cell` would swallow its exception, and Run All would go on."""
        compiler, scope = self.shell.compile, self.shell.user_ns
        labels = (compiler.format_code_name(f.f_code.co_filename) for f in stack(sys._getframe()))
        numbers = [int(label[1].strip("In []")) for label in labels if label]
        # The first line stands for the magic's own, so that line numbers are the visible ones.
        text = "\n" * (1 + len(cell) - len(cell.lstrip("\n"))) + self.shell.transform_cell(cell)
        name = compiler.cache(text, numbers[-1] if numbers else self.shell.execution_count)
        tree = compiler.ast_parse(text, filename=name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        with Watch(ignore):
            exec(compiler(tree, name, "exec"), scope)
            value = last and eval(compiler(ast.Expression(last.value), name, "eval"), scope)
        return None if cell.rstrip().endswith(";") else value


def load(shell: Any) -> None:
    magics = WhygradMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.events.register("post_run_cell", magics.after_cell)


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry["WhygradMagics"]
    magics.stop()
    shell.events.unregister("pre_run_cell", magics.before_cell)
    shell.events.unregister("post_run_cell", magics.after_cell)
