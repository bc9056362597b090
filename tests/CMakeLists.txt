find_package(GTest REQUIRED)

add_executable(wheelfarm-static-step unit/static_step.cc)
target_link_options(wheelfarm-static-step PRIVATE -static)
set_target_properties(wheelfarm-static-step PROPERTIES WHEELFARM_STATIC ON
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(wheelfarm-unit-tests
  unit/access_test.cc
  unit/base_test.cc
  unit/cache_relay_test.cc
  unit/cache_test.cc
  unit/catalog_test.cc
  unit/configure_test.cc
  unit/cuda_runtime_test.cc
  unit/dashboard_data_test.cc
  unit/diagnosis_test.cc
  unit/dispatcher_test.cc
  unit/fixes_test.cc
  unit/inspect_test.cc
  unit/keeping_test.cc
  unit/known_faults_test.cc
  unit/layers_test.cc
  unit/names_test.cc
  unit/output_reader_test.cc
  unit/passing_fault_test.cc
  unit/patch_test.cc
  unit/placement_test.cc
  unit/plan_test.cc
  unit/queue_test.cc
  unit/relay_test.cc
  unit/roster_test.cc
  unit/sandbox_test.cc
  unit/spec_test.cc
  unit/store_test.cc
  unit/supply_test.cc
  unit/typed_test.cc
  unit/verdict_test.cc
  unit/verify_test.cc
  unit/wheelhouse_test.cc
  fuzz/parsers.cc)
wheelfarm_sees(wheelfarm-unit-tests tests)
target_compile_definitions(wheelfarm-unit-tests PRIVATE WHEELFARM_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/unit")
target_compile_options(wheelfarm-unit-tests PRIVATE -O0)
target_precompile_headers(wheelfarm-unit-tests PRIVATE <gmock/gmock.h> <google/protobuf/message.h> <filesystem>)
target_link_libraries(wheelfarm-unit-tests PRIVATE wheelfarm_coordinator wheelfarm_worker PkgConfig::lz4 PkgConfig::zip
                      PkgConfig::zstd GTest::gmock_main)
add_dependencies(wheelfarm-unit-tests wheelfarm-static-step wheelfarm-step-runner)

add_executable(wheelfarm-simulation simulation/ledger.cc simulation/main.cc simulation/story.cc simulation/worker.cc
               simulation/world.cc)
wheelfarm_sees(wheelfarm-simulation tests)
target_link_libraries(wheelfarm-simulation PRIVATE wheelfarm_coordinator wheelfarm_worker SQLite::SQLite3)

add_executable(wheelfarm-load load/main.cc load/stand_in_worker.cc)
wheelfarm_sees(wheelfarm-load tests)
target_compile_options(wheelfarm-load PRIVATE -O0)
target_link_libraries(wheelfarm-load PRIVATE wheelfarm_rpc)
