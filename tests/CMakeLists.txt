find_package(GTest REQUIRED)

add_executable(wheelfarm-static-step unit/static_step.cc)
target_link_options(wheelfarm-static-step PRIVATE -static)
set_target_properties(wheelfarm-static-step PROPERTIES WHEELFARM_STATIC ON
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# Tests may use any of the product's libraries.
add_library(product INTERFACE)
target_include_directories(product INTERFACE ${PROJECT_SOURCE_DIR})
foreach(top common coordinator worker cli)
  get_directory_property(targets DIRECTORY ${PROJECT_SOURCE_DIR}/${top} BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^wheelfarm(-|$)")
  target_link_libraries(product INTERFACE ${targets})
endforeach()

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS unit/*_test.cc)
add_executable(wheelfarm-unit-tests ${unit_tests} fuzz/parsers.cc)
set_target_properties(wheelfarm-unit-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS unit_tests)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(RELATIVE_PATH folder)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_compile_definitions(wheelfarm-unit-tests PRIVATE WHEELFARM_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/unit")
target_compile_options(wheelfarm-unit-tests PRIVATE -O0)
target_precompile_headers(wheelfarm-unit-tests PRIVATE <absl/container/flat_hash_map.h> <absl/status/statusor.h>
                          <absl/strings/str_cat.h> <absl/strings/str_join.h> <gmock/gmock.h> <google/protobuf/map_field_inl.h>
                          <google/protobuf/message.h> <google/protobuf/timestamp.pb.h> <filesystem> <future> <random>)
target_link_libraries(wheelfarm-unit-tests PRIVATE product GTest::gmock_main)
add_dependencies(wheelfarm-unit-tests wheelfarm-static-step wheelfarm-step-runner)

wheelfarm_program(wheelfarm-simulation tests/simulation USES product)
wheelfarm_program(wheelfarm-load tests/load USES product)
