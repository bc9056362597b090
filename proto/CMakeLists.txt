# Generates C++ for each named .proto file and returns the sources in `out`.
function(wheelfarm_generate out)
  cmake_parse_arguments(ARG "GRPC" "" "FILES" ${ARGN})
  foreach(name IN LISTS ARG_FILES)
    if(ARG_GRPC)
      set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}.grpc.pb)
      set(options --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
    else()
      set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb)
      set(options --cpp_out=${CMAKE_CURRENT_BINARY_DIR})
    endif()
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} -I${Protobuf_INCLUDE_DIRS} ${options}
              ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto
      DEPENDS ${name}.proto
      VERBATIM)
    list(APPEND sources ${stem}.cc)
  endforeach()
  set(${out} ${sources} PARENT_SCOPE)
endfunction()

set(services wheelfarm/v1/farm wheelfarm/v1/workers)
wheelfarm_generate(message_sources FILES wheelfarm/v1/toolchain wheelfarm/v1/spec wheelfarm/v1/machine wheelfarm/v1/request
                   wheelfarm/v1/plan wheelfarm/v1/inspection wheelfarm/v1/wheel wheelfarm/v1/job wheelfarm/v1/keeping
                   wheelfarm/v1/access wheelfarm/v1/http wheelfarm/v1/wheelhouse wheelfarm/worker/invitation
                   ${services} wheelfarm/v1/command standards/simple_index standards/slsa
                   bazel/remote_execution bazel/workspace_log wheelfarm/worker/failed_step grpc/health/v1/health
                   grpc/reflection/v1alpha/reflection wheelfarm/v1/helpers wheelfarm/worker/used_toolchain)
wheelfarm_generate(service_sources GRPC FILES ${services})

add_library(wheelfarm_messages STATIC ${message_sources})
target_include_directories(wheelfarm_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(wheelfarm_messages PUBLIC third_party)
target_precompile_headers(wheelfarm_messages REUSE_FROM precompiled_headers)
# Every generated file defines these two static arrays, so a unity build has to number them.
set_target_properties(wheelfarm_messages PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12 UNITY_BUILD_UNIQUE_ID FILE_ID
                      UNITY_BUILD_CODE_BEFORE_INCLUDE [[
#define PASTE_EXPANDED(a, b) PASTE(a, b)
#define PASTE(a, b) a##b
#define schemas PASTE_EXPANDED(schemas_, FILE_ID)
#define file_default_instances PASTE_EXPANDED(file_default_instances_, FILE_ID)]])

add_library(wheelfarm_services STATIC ${service_sources})
target_link_libraries(wheelfarm_services PUBLIC wheelfarm_messages PkgConfig::grpc)
target_precompile_headers(wheelfarm_services REUSE_FROM precompiled_headers)
set_target_properties(wheelfarm_services PROPERTIES UNITY_BUILD ON)
