"""Prints the hosts of pip's default index, one on a line. Bazel's own pip uses it, whatever index the worker has."""
import glob
import importlib
import os
import sys

# A Python without pip still has the wheel that it puts into new environments.
sys.path += glob.glob(os.path.join(os.path.dirname(os.__file__), "ensurepip/_bundled/pip-*.whl"))
sys.path += glob.glob("/usr/share/python-wheels/pip-*.whl")
index = importlib.import_module("pip._internal.models.index").PyPI
print(index.netloc)
print(index.file_storage_domain)
