"""Set up this checkout with nothing but Python, then show the sample or run the tests.

    python run.py demo
    python run.py test [PYTEST ARGUMENTS]

Python packages go into .venv. On Debian and Ubuntu, missing system libraries are installed with
apt-get, through sudo unless you are root.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
HAS_DISPLAY = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))

QT_LIBRARIES = [
    "fonts-dejavu-core",
    "libdbus-1-3",
    "libegl1",
    "libfontconfig1",
    "libgl1",
    "libgl1-mesa-dri",
    "libglx-mesa0",
    "libxcb-cursor0",
    "libxcb-icccm4",
    "libxcb-image0",
    "libxcb-keysyms1",
    "libxcb-randr0",
    "libxcb-render-util0",
    "libxcb-shape0",
    "libxcb-xinerama0",
    "libxkbcommon-x11-0",
]


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install_system_packages(packages: list[str]) -> None:
    if not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n", *packages]
    listed = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    if missing := [package for package in packages if f"installed {package}" not in listed]:
        print("Installing system packages:", *missing, flush=True)
        apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def install_python_packages(*groups: str, extras: str = "all") -> None:
    print("Installing into .venv", flush=True)
    if not shutil.which("uv", path=SCRIPTS):
        venv.create(SCRIPTS.parent, with_pip=True, symlinks=os.name != "nt")
        run(PYTHON, "-m", "pip", "install", "--quiet", "uv")
    install = [
        SCRIPTS / "uv",
        "pip",
        "install",
        "--quiet",
        "--compile-bytecode",
        "--python",
        PYTHON,
    ]
    run(*install, "--editable", f".[{extras}]", *(f"--group={group}" for group in groups))
    run(PYTHON, "-m", "compileall", "-q", "src")  # An editable install compiles nothing.


def demo() -> None:
    install_python_packages()
    # A new folder each time, so that labels corrected by hand are never replaced.
    (ROOT / "sample-output").mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="run-", dir=ROOT / "sample-output"))
    segment = [SCRIPTS / "brainseg", "segment", "--sample", "-o", folder / "labels.nii.gz"]
    if HAS_DISPLAY:
        install_system_packages(QT_LIBRARIES)
        run(*segment, "--show")
    else:
        run(*segment, "--picture", folder / "outline.png")


def test(arguments: list[str]) -> None:
    install_python_packages("test", extras="all,radiomics")
    browser = [] if shutil.which("chromium") else ["chromium"]
    latex = [] if shutil.which("pdflatex") else ["texlive-latex-recommended"]  # has booktabs
    install_system_packages(
        [*QT_LIBRARIES, "dicom3tools", "plastimatch", "xauth", "xvfb", *browser, *latex]
    )
    display = [] if HAS_DISPLAY else ["xvfb-run", "-a", "-s", "-screen 0 1600x1000x24"]
    run(*display, PYTHON, "-m", "pytest", *arguments)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-brainseg needs Python 3.11 or later.")
    if sys.argv[1:] == ["demo"]:
        demo()
    elif sys.argv[1:2] == ["test"]:
        test(sys.argv[2:])
    else:
        sys.exit(__doc__)
