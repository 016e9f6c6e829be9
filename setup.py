"""The one thing that setup.cfg cannot say: the top-level configs ship inside the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["xparse*"]), "xparse.training_configs"],
    package_dir={"xparse": "xparse", "xparse.training_configs": "training_configs"},
)
