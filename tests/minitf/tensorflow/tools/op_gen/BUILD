load("//third_party/toolchain:cc.bzl", "link", "objects")

objects(
    name = "objects",
    srcs = ["op_gen.cc"],
)

link(
    name = "op_gen",
    visibility = ["//visibility:public"],
    deps = [":objects"],
)
