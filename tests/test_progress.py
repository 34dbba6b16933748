"""A bar on a terminal and in a notebook, and none in a pipe."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ppe_framework.base import progress as module
from ppe_framework.base.progress import progress

SCRIPT = """
import ppe_framework as ppe, ppe_framework.base.progress
ppe_framework.base.progress.PATIENCE = {patience}
problem = ppe.Problem(lambda x, a: a * x, [1, 2, 3], [1.1, 1.9, 3.1], noise=ppe.noise.Gaussian(0.1))
print(len(ppe.estimate(problem, "forward", draws=200, solver="scipy").samples))
"""


def run(patience, stderr):
    command = [sys.executable, "-c", SCRIPT.format(patience=patience)]
    variables = os.environ | {"TERM": "xterm"}
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=stderr, env=variables, timeout=120
    )


def test_a_pipe_gets_nothing():
    done = run(0, subprocess.PIPE)
    assert (done.stdout.strip(), done.stderr) == (b"200", b"")


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("patience", "shown"), [(0, True), (1000, False)])
def test_a_terminal_gets_a_bar_once_a_run_is_long(patience, shown):
    screen, terminal = os.openpty()
    try:
        assert run(patience, terminal).stdout.strip() == b"200"
        os.write(terminal, b".")  # so that there is something to read
        assert (b"forward refits" in os.read(screen, 100_000)) == shown
    finally:
        os.close(screen)
        os.close(terminal)


def test_a_notebook_gets_one_bar_with_its_text_escaped(monkeypatch):
    shown = []
    handle = SimpleNamespace(update=shown.append)
    display = SimpleNamespace(HTML=str, display=lambda html, display_id: handle)
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(module, "PATIENCE", -1)
    with progress("<b>") as outer, progress("inner") as inner:
        outer(0.5)
        inner(0.9)
    assert shown == ['&lt;b&gt; <progress max="100" value="50"></progress> 50%', ""]
