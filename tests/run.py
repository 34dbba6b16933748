"""Run the tests, first installing what they need: python3 tests/run.py [pytest's arguments]

Each Python version gets its own environment, .venv-3.N, which later runs reuse.
With --install-only, print the path of its interpreter and run nothing.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / f".venv-{sys.version_info.major}.{sys.version_info.minor}"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def pip_install(*arguments):
    command = [PYTHON, "-m", "pip", "install", "--quiet", "--prefer-binary", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout + done.stderr)
        sys.exit(f"Installing into {ENVIRONMENT} failed; pip's message is above.")


def install():
    projects = [ROOT / "pyproject.toml", *sorted(ROOT.glob("plugins/ppe-*/pyproject.toml"))]
    origin = f"{ROOT}\n{sys.base_prefix}\n"
    wanted = origin + "".join(project.read_text(encoding="utf-8") for project in projects)
    stamp = ENVIRONMENT / "installed.txt"
    installed = stamp.read_text(encoding="utf-8") if stamp.exists() and PYTHON.exists() else ""
    if installed == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. The first time takes a few minutes.", file=sys.stderr)
    if not installed.startswith(origin):  # an environment survives no move, nor a new interpreter
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
    pip_install("pip>=25.1")  # the first with --group
    plugins = [f"--editable={project.parent}" for project in projects[1:]]
    pip_install("--group=test", "--editable=.[dask,arviz]", *plugins)
    stamp.write_text(wanted, encoding="utf-8")


def main(arguments):
    install()
    if arguments == ["--install-only"]:
        print(PYTHON)
        return 0
    variables = os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    variables["PATH"] = os.pathsep.join([str(PYTHON.parent), *os.get_exec_path()])
    command = [PYTHON, "-m", "pytest", "-n", "2", *arguments]
    return subprocess.call(command, cwd=ROOT, env=variables)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
