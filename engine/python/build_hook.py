"""Adds the library and the command to a wheel, after saying what the machine lacks to build them.

The Makefile reads CC, CPPFLAGS, CFLAGS and LDFLAGS from the environment.
"""

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# A wheel that auditwheel has repaired holds a copy of yajl, whose licence must go with it.
YAJL_LICENCE = Path("/usr/share/doc/libyajl2/copyright")


def setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def compiles(source: str, *libraries: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [*setting("CC", "cc"), *setting("CPPFLAGS"), *setting("LDFLAGS"), "-xc", "-",
                   "-o", f"{folder}/probe", *libraries]
        source += "\nint main(void) { return 0; }\n"
        try:
            subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            return False
    return True


def missing_parts() -> dict[str, str]:
    """Maps each thing that the build needs and cannot find to Debian's package of it."""
    missing = {tool: tool for tool in ("make", "re2c", "lemon") if not shutil.which(tool)}
    has_compiler = compiles("#include <stdio.h>")
    if not has_compiler:
        missing["a C compiler"] = "gcc libc6-dev"
    libraries = [
        ("SQLite 3.38 or later with its header", "libsqlite3-dev", ["-lsqlite3"],
         '#include <sqlite3.h>\n_Static_assert(SQLITE_VERSION_NUMBER >= 3038000, "");'),
        ("yajl 2 with its headers", "libyajl-dev", ["-lyajl"], "#include <yajl/yajl_gen.h>"),
        ("Z3's headers", "libz3-dev", [], "#include <z3.h>"),
    ]
    for name, package, flags, source in libraries:
        if not compiles(source, *flags):
            missing[name if has_compiler else f"perhaps {name}"] = package
    return missing


class MakeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not sysconfig.get_platform().startswith("linux"):
            raise SystemExit("error: onnx-rewrite runs only on Linux")
        if missing := missing_parts():
            raise SystemExit(
                f"error: building onnx-rewrite from source needs {', '.join(missing)}.\n"
                f"On Debian or Ubuntu, run: apt-get install {' '.join(missing.values())}\n"
                "If they are under another prefix, set PATH, CPPFLAGS and LDFLAGS. "
                "A wheel needs none of them.")
        # BUILD is too common a name to take from the environment.
        build = Path(self.root, os.environ.get("REWRITE_BUILD", "build"))
        folder = os.path.relpath(build, self.root)
        alone = {**os.environ, "MAKEFLAGS": "", "MAKELEVEL": "0"}  # An outer make may have run pip.
        if subprocess.run(["make", f"BUILD={folder}", "package"], cwd=self.root,
                          env=alone).returncode:
            raise SystemExit("error: `make package` failed")
        for name in ("librewrite.so", "rewrite"):
            built = build / "python" / "onnx_rewrite" / name
            build_data["force_include"][str(built)] = f"onnx_rewrite/{name}"
        if YAJL_LICENCE.exists():
            build_data["extra_metadata"][str(YAJL_LICENCE)] = "yajl-licence.txt"
        # Nothing is linked with Python, so one wheel serves every version.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False
