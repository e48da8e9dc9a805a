"""Lockstep without TensorFlow, for CTranslate2 exports: `pip install ./launch/runtime`.

An extra can only add requirements, so this builds the same packages with fewer. It has the same name, so that
installing either one replaces the other.
"""

import re
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

LEFT_OUT = {"keras", "matplotlib", "tensorboard", "tensorflow", "tensorflow-text"}
BUILT_IN = ("ctranslate2", "documents", "serve")

whole = tomllib.loads(Path("../../pyproject.toml").read_text(encoding="utf-8"))
project, layout = whole["project"], whole["tool"]["setuptools"]
extras = {name: each for name, each in project["optional-dependencies"].items() if name not in ("cuda", "dev")}
requirements = [each for each in project["dependencies"] if re.split(r"[^\w.-]", each)[0] not in LEFT_OUT]
packages = find_packages("../..", include=layout["packages"]["find"]["include"])

setup(
    name=project["name"],
    version=f"{project['version']}+runtime",
    description="Translate with Lockstep's CTranslate2 exports",
    python_requires=project["requires-python"],
    install_requires=requirements + [each for name in BUILT_IN for each in extras[name]],
    extras_require=extras,
    packages=packages,
    package_dir={name: f"../../{name}" for name in packages if "." not in name},
    package_data={name: [f"**/{each}" for each in layout["package-data"]["*"]] for name in packages},
    entry_points={"console_scripts": [f"{name} = {each}" for name, each in project["scripts"].items()]},
)
