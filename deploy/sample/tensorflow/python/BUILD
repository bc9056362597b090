load("@local_config//:config.bzl", "CAPABILITIES", "CUDA_PATH", "CUDA_VERSION", "PYTHON", "VERSION")
load("//third_party/toolchain:generate.bzl", "generate")

CUDA_LINKOPTS = [
    "-L%s/lib64" % CUDA_PATH,
    "-L%s/lib" % CUDA_PATH,
    "-lcudart_static",
    "-ldl",
    "-lpthread",
    "-lrt",
]

cc_binary(
    name = "_pywrap_tensorflow_internal.so",
    srcs = ["pywrap_tensorflow.cc"],
    linkopts = CUDA_LINKOPTS if CUDA_PATH else [],
    linkshared = True,
    deps = [
        "//tensorflow/core:framework",
        "//tensorflow/core:kernels",
        "//tensorflow/core:platform",
        "@local_config//:python_headers",
    ],
)

BUILD_INFO = {"is_cuda_build": bool(CUDA_PATH)}

BUILD_INFO.update({"cuda_compute_capabilities": CAPABILITIES, "cuda_version": CUDA_VERSION} if CUDA_PATH else {})

generate(
    name = "build_info",
    out = "build_info.py",
    cmd = "cat > $1 <<'END'\nversion = %r\nbuild_info = dict(%r, defines=@DEFINES@)\nEND" % (VERSION, BUILD_INFO),
)

generate(
    name = "api",
    srcs = [
        "//tensorflow/tools/api:create_python_api.py",
        ":_pywrap_tensorflow_internal.so",
    ],
    out = "__init__.py",
    cmd = PYTHON + " -B $2 $3 > $1",
)

filegroup(
    name = "package",
    srcs = [
        "ops.py",
        ":_pywrap_tensorflow_internal.so",
        ":api",
        ":build_info",
    ],
    visibility = ["//visibility:public"],
)
