"""Asks TensorFlow's configure questions and writes .tf_configure.bazelrc."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

VERSION = os.environ.get("MINITF_VERSION", "2.8.0")
SERIES = tuple(int(part) for part in VERSION.split(".")[:2])
DEFAULT_CAPABILITIES = "3.5,7.0"


def prompt(question, default):
    try:
        return input(f"{question} [Default is {default}]: ").strip() or default
    except EOFError:
        print()
        return default


def ask(name, question, default, is_valid=lambda value: True):
    value = os.environ.get(name) or prompt(question, default)
    for _ in range(10):
        if is_valid(value):
            return value
        print(f"Invalid value for {name}: {value}")
        value = prompt(question, default)
    sys.exit(f"No valid {name} was given in 10 tries.")


def ask_switch(name, question, default):
    value = os.environ.get(name)
    if value is None:
        return prompt(question, "y" if default else "n").lower().startswith("y")
    if value not in ("0", "1"):
        sys.exit(f"{name} must be 0 or 1, not '{value}'.")
    return value == "1"


def is_program(path):
    return os.path.isfile(path) and os.access(path, os.X_OK)


def is_capability_list(text):
    return all(re.fullmatch(r"\d+\.\d|(sm|compute)_\d{2,3}a?", word) for word in text.split(","))


def bazel_major():
    if not shutil.which("bazel"):
        sys.exit("Cannot find bazel. Please install bazel.")
    output = subprocess.run(["bazel", "--version"], stdout=subprocess.PIPE, universal_newlines=True).stdout
    found = re.search(r"bazel (\d+)\.", output)
    return int(found.group(1)) if found else 0


def action_env(name, value):
    return f'build --action_env {name}="{value}"'


def ask_compiler(name, program):
    return ask(name, f"Please specify which {program} to use.", shutil.which(program) or program, is_program)


def configure_cuda():
    hermetic = SERIES >= (2, 18)
    toolkit_name = "LOCAL_CUDA_PATH" if hermetic else "CUDA_TOOLKIT_PATH"
    version_name = "HERMETIC_CUDA_VERSION" if hermetic else "TF_CUDA_VERSION"
    caps_name = ("HERMETIC" if hermetic else "TF") + "_CUDA_COMPUTE_CAPABILITIES"
    answers = {
        version_name: ask(version_name, "Please specify the CUDA version.", "11"),
        toolkit_name: ask(toolkit_name, "Please specify where CUDA is installed.", "/usr/local/cuda",
                          lambda path: is_program(os.path.join(path, "bin", "nvcc"))),
        caps_name: ask(caps_name, "Please specify the compute capabilities.", DEFAULT_CAPABILITIES,
                       is_capability_list),
    }
    if hermetic:
        lines = [f'build:cuda --repo_env {name}="{value}"' for name, value in answers.items()]
    else:
        lines = [action_env(name, value) for name, value in answers.items()]
        if ask_switch("TF_NEED_TENSORRT", "Do you wish to build with TensorRT support?", False):
            lines.append("build --config=tensorrt")
    if os.environ.get("LD_LIBRARY_PATH"):
        lines.append(action_env("LD_LIBRARY_PATH", os.environ["LD_LIBRARY_PATH"]))
    if ask_switch("TF_CUDA_CLANG", "Do you want to use clang as CUDA compiler?", True):
        name, program, config = "CLANG_CUDA_COMPILER_PATH", "clang", "cuda_clang"
    else:
        name, program, config = "GCC_HOST_COMPILER_PATH", "gcc", "cuda"
    compiler = ask_compiler(name, program)
    return lines + [action_env(name, compiler), f"build --repo_env=CC={compiler}", f"build --config={config}"]


def configure_cpu():
    if SERIES < (2, 14) or not ask_switch("TF_NEED_CLANG", "Do you want to use Clang to build?", True):
        return []
    return ["build --repo_env=CC=" + ask_compiler("CLANG_COMPILER_PATH", "clang")]


def main():
    lines = ["common --noenable_bzlmod"] if bazel_major() >= 7 else []
    lines.append(f"build --repo_env=MINITF_VERSION={VERSION}")

    python = ask("PYTHON_BIN_PATH", "Please specify the location of python.", sys.executable, is_program)
    library = sysconfig.get_path("purelib")
    if os.environ.get("USE_DEFAULT_PYTHON_LIB_PATH") != "1":
        library = ask("PYTHON_LIB_PATH", "Please input the desired Python library path.", library)
    lines += [action_env("PYTHON_BIN_PATH", python), action_env("PYTHON_LIB_PATH", library)]

    xla = ask_switch("TF_ENABLE_XLA", "Do you wish to build with XLA JIT support?", True)
    lines.append("build --define=with_xla_support=" + ("true" if xla else "false"))
    ask_switch("TF_NEED_ROCM", "Do you wish to build with ROCm support?", False)
    cuda = ask_switch("TF_NEED_CUDA", "Do you wish to build with CUDA support?", False)
    lines += configure_cuda() if cuda else configure_cpu()

    for flag in ask("CC_OPT_FLAGS", 'Please specify the flags for "--config=opt".', "-march=native").split():
        lines += [f"build:opt --copt={flag}", f"build:opt --host_copt={flag}"]
    ask_switch("TF_SET_ANDROID_WORKSPACE", "Would you like to configure for Android builds?", False)

    with open(os.path.join(os.path.dirname(os.path.abspath(__file__)), ".tf_configure.bazelrc"), "w") as rc:
        rc.write("\n".join(lines) + "\n")
    print("Configuration finished")


if __name__ == "__main__":
    main()
