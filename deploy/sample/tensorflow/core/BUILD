load("@local_config//:config.bzl", "CUDA_PATH")
load("//third_party/toolchain:cuda.bzl", "cuda_object")
load("//third_party/toolchain:generate.bzl", "generate")

package(default_visibility = ["//visibility:public"])

UNARY_OPS = {
    "abs": "std::fabs(x)",
    "ceil": "std::ceil(x)",
    "cos": "std::cos(x)",
    "exp": "std::exp(x)",
    "floor": "std::floor(x)",
    "negative": "-x",
    "relu": "x > 0 ? x : 0",
    "sigmoid": "1 / (1 + std::exp(-x))",
    "sin": "std::sin(x)",
    "sqrt": "std::sqrt(x)",
    "square": "x * x",
    "tanh": "std::tanh(x)",
}

[generate(
    name = op + "_source",
    out = "kernels/%s_op.cc" % op,
    cmd = "$2 %s '%s' > $1" % (op, expression),
    tools = ["//tensorflow/tools/op_gen:op_gen"],
) for op, expression in UNARY_OPS.items()]

cuda_object(
    name = "matmul_gpu",
    src = "kernels/matmul_gpu.cu",
    hdrs = ["kernels/matmul.h"],
)

cc_library(
    name = "framework",
    srcs = ["framework/op_registry.cc"],
    hdrs = ["framework/op_registry.h"],
)

cc_library(
    name = "platform",
    srcs = ["platform/cpu_features.cc"],
    hdrs = ["platform/cpu_features.h"],
)

cc_library(
    name = "kernels",
    srcs = [
        "kernels/matmul_cpu.cc",
        ":matmul_gpu" if CUDA_PATH else "kernels/matmul_no_gpu.cc",
    ] + [op + "_source" for op in UNARY_OPS],
    hdrs = ["kernels/matmul.h"],
    copts = ["-O3"],
    deps = [":framework"],
    alwayslink = True,  # Nothing refers to a kernel that registers itself.
)
