add_library(wheelfarm_worker STATIC
  attempt.cc
  build/attempt_log.cc
  build/build.cc
  build/logged_sandbox.cc
  build/output_reader.cc
  config.cc
  relay/cache_client.cc
  relay/cache_relay.cc
  relay/destination_policy.cc
  relay/download_proxy.cc
  sandbox/layout.cc
  sandbox/sandbox.cc
  toolchain/definition.cc
  toolchain/probe.cc
  verify/smoke_test.cc
  verify/verify.cc
  worker_loop.cc)
wheelfarm_sees(wheelfarm_worker worker)
target_link_libraries(wheelfarm_worker PUBLIC wheelfarm_common CURL::libcurl)

add_executable(wheelfarm-step-runner sandbox/runner_main.cc)
wheelfarm_sees(wheelfarm-step-runner worker)
target_link_options(wheelfarm-step-runner PRIVATE -static -s -Wl,--gc-sections)

add_executable(wheelfarm-worker coordinator_link.cc main.cc)
target_link_libraries(wheelfarm-worker PRIVATE wheelfarm_worker wheelfarm_rpc CLI11::CLI11)
add_dependencies(wheelfarm-worker wheelfarm-step-runner)
