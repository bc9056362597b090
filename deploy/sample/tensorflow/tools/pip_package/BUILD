load(":packaging.bzl", "packaging_script", "wheel")

packaging_script(
    name = "build_pip_package",
    srcs = ["//tensorflow/python:package"],
    packer = "make_wheel.py",
    template = "build_pip_package.sh",
)

wheel(
    name = "wheel",
    srcs = ["//tensorflow/python:package"],
    packer = "make_wheel.py",
)
