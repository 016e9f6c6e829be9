"""Add the built-in models and the character tables to a PyInstaller bundle."""

from PyInstaller.utils.hooks import collect_data_files

datas = collect_data_files("xparse")
