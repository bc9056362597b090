cc_binary(
    name = "op_gen",
    srcs = ["op_gen.cc"],
    visibility = ["//visibility:public"],
)
