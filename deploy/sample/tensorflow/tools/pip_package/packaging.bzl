"""TensorFlow's two ways to a wheel: a script to run afterwards (to 2.16), and a target (from 2.17)."""

load("@local_config//:config.bzl", "CUDA_WHEEL_CONFIG_MISSING", "PYTHON", "VERSION", "WHEEL_NAME")

_ATTRS = {
    "packer": attr.label(allow_single_file = True),
    "srcs": attr.label_list(allow_files = True),
}

def _packaging_script_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.expand_template(
        template = ctx.file.template,
        output = script,
        substitutions = {"%{python}": PYTHON, "%{version}": VERSION},
        is_executable = True,
    )
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(ctx.files.srcs + [ctx.file.packer]))]

packaging_script = rule(
    implementation = _packaging_script_impl,
    attrs = dict(_ATTRS, template = attr.label(allow_single_file = True)),
    executable = True,
)

def _wheel_impl(ctx):
    if CUDA_WHEEL_CONFIG_MISSING:
        fail("A CUDA wheel needs --config=cuda_wheel after every other CUDA config.")
    wheel_house = ctx.actions.declare_directory("wheel_house")
    ctx.actions.run(
        executable = PYTHON,
        arguments = ["-B", ctx.file.packer.path, WHEEL_NAME, VERSION, wheel_house.path] + [file.path for file in ctx.files.srcs],
        inputs = ctx.files.srcs + [ctx.file.packer],
        outputs = [wheel_house],
        mnemonic = "Wheel",
        progress_message = "Packing the wheel",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([wheel_house]))]

wheel = rule(implementation = _wheel_impl, attrs = _ATTRS)
