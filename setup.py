"""Compiles the core. Without a compiler the install still succeeds, and the reference runs."""

import os

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

# Fusing a product with a sum would round differently from one processor to the next.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-trapping-math"] if os.name == "posix" else []
core = Extension(
    "streameval._core._compiled",
    ["streameval/_core/_compiled.pyx"],
    include_dirs=[numpy.get_include()],
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    extra_compile_args=FLAGS,
)
# These are plain Python. Their C types are in files of their own, and not in their annotations.
twins = [
    Extension(
        f"streameval._core._compiled_{name}",
        [f"streameval/_core/{name}.py"],
        extra_compile_args=FLAGS,
    )
    for name in ("matcher", "singles")
]
directives = {"annotation_typing": False, "auto_pickle": False, "binding": False}
extensions = cythonize([core, *twins], build_dir="build", compiler_directives=directives)
for extension in extensions:
    extension.optional = True
setup(ext_modules=extensions)
