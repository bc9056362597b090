add_library(wheelfarm_worker STATIC 
  attempt.cc
  build/attempt_log.cc
  build/build.cc
  build/cache_access.cc
  build/drifted_archives.cc
  build/fetch_log.cc
  build/kept_downloads.cc
  build/logged_sandbox.cc
  build/output_reader.cc
  check.cc
  config.cc
  membership.cc
  relay/cache_client.cc
  relay/cache_connection.cc
  relay/cache_health.cc
  relay/cache_relay.cc
  relay/destination_policy.cc
  relay/download_proxy.cc
  relay/held_uploads.cc
  relay/spooled_body.cc
  run_worker.cc
  sandbox/control_groups.cc
  sandbox/disk_watch.cc
  sandbox/layout.cc
  sandbox/memory_watch.cc
  sandbox/sandbox.cc
  sandbox/start_advice.cc
  setup.cc
  shell.cc
  store/failed_attempts.cc
  store/housekeeper.cc
  store/layer_exchange.cc
  store/shelf.cc
  toolchain/assemble.cc
  toolchain/definition.cc
  toolchain/download.cc
  toolchain/installed.cc
  toolchain/parts_folder.cc
  toolchain/prepare.cc
  toolchain/probe.cc
  toolchain/retry.cc
  verify/contents.cc
  verify/custody.cc
  verify/dependencies.cc
  verify/emulation.cc
  verify/gpu_access.cc
  verify/gpu_check.cc
  verify/install.cc
  verify/library_check.cc
  verify/model_check.cc
  verify/pip_environment.cc
  verify/smoke_runner.cc
  verify/smoke_test.cc
  verify/verify.cc
  worker_loop.cc coordinator_link.cc)
target_include_directories(wheelfarm_worker PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(wheelfarm_worker PUBLIC common_format common_http common_machine common_resolver common_diagnosis common_program common_rpc)
target_precompile_headers(wheelfarm_worker REUSE_FROM precompiled_headers)
set_target_properties(wheelfarm_worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(group build relay sandbox store toolchain verify)
  file(GLOB members ${group}/*.cc)
  list(FILTER members EXCLUDE REGEX "runner_main|system_call_filter")
  set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
endforeach()

add_executable(wheelfarm-step-runner sandbox/runner_main.cc sandbox/system_call_filter.cc)
target_include_directories(wheelfarm-step-runner PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(wheelfarm-step-runner PROPERTIES WHEELFARM_STATIC ON)
target_link_options(wheelfarm-step-runner PRIVATE -static -s -Wl,--gc-sections)

add_executable(wheelfarm-worker main.cc)
target_link_libraries(wheelfarm-worker PRIVATE wheelfarm_worker)
add_dependencies(wheelfarm-worker wheelfarm-step-runner)
