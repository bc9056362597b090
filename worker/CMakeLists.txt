# The worker, lowest layer first. Only `client` and the folders after it know of the coordinator or of attempts.
wheelfarm_library(worker/task USES common/base)
wheelfarm_library(worker/sandbox USES worker/task common/machine common/recipe)
wheelfarm_library(worker/proxy USES common/net common/recipe)
wheelfarm_library(worker/steps USES worker/proxy worker/sandbox)
wheelfarm_library(worker/cache_relay USES worker/task common/http)
wheelfarm_library(worker/local_store USES worker/task common/machine)
wheelfarm_library(worker/config USES worker/local_store worker/proxy worker/sandbox common/diagnosis)
wheelfarm_library(worker/toolchain USES worker/config worker/steps)
wheelfarm_library(worker/verify USES worker/toolchain common/checks common/inspect)
wheelfarm_library(worker/build USES worker/cache_relay worker/verify)
# This is the only folder that includes gRPC's headers, which are slow to compile.
wheelfarm_library(worker/client USES common/rpc)
wheelfarm_library(worker/sync USES worker/client)
wheelfarm_library(worker/attempt USES worker/build worker/client)
wheelfarm_program(wheelfarm-worker worker USES worker/attempt worker/sync common/format common/program)

# The step runner runs in a root that may have any libc, so it is static and uses none of the libraries above.
add_executable(wheelfarm-step-runner step_runner/main.cc step_runner/system_call_filter.cc)
target_include_directories(wheelfarm-step-runner PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(wheelfarm-step-runner PROPERTIES WHEELFARM_STATIC ON)
target_link_options(wheelfarm-step-runner PRIVATE -static -s -Wl,--gc-sections)
add_dependencies(wheelfarm-worker wheelfarm-step-runner)
