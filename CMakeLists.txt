cmake_minimum_required(VERSION 3.25)
project(wheelfarm VERSION 0.1.0 LANGUAGES C CXX)

option(WHEELFARM_TESTS "Build the tests" ON)
option(WHEELFARM_WERROR "Treat warnings as errors" OFF)
set(WHEELFARM_SANITIZE "" CACHE STRING "What to give -fsanitize, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(WHEELFARM_SANITIZE)
  # A static program, which runs inside the sandbox, cannot have one.
  set(is_dynamic $<NOT:$<BOOL:$<TARGET_PROPERTY:WHEELFARM_STATIC>>>)
  add_compile_options(-g1 "$<${is_dynamic}:-fsanitize=${WHEELFARM_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options("$<${is_dynamic}:-fsanitize=${WHEELFARM_SANITIZE}>")
  if(WHEELFARM_SANITIZE STREQUAL thread)
    # Protobuf's headers would lay a map out otherwise than Debian's library does.
    add_compile_options(-U__SANITIZE_THREAD__)
  endif()
elseif(NOT CMAKE_BUILD_TYPE)
  # Nearly all the hot loops are in libraries, and this compiles much faster than -O2.
  add_compile_options(-O1)
endif()

if(NOT WHEELFARM_SANITIZE)
  # The programs read files and messages that they cannot trust.
  add_compile_options(-fstack-protector-strong -fstack-clash-protection -fcf-protection -fPIE)
  add_compile_definitions(_GLIBCXX_ASSERTIONS $<$<NOT:$<CONFIG:Debug>>:_FORTIFY_SOURCE=2>)
  add_link_options(-Wl,-z,relro,-z,now)
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_library(ZYDIS Zydis REQUIRED)
find_file(MUSTACHE kainjow/mustache.hpp REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# Gives a target the headers of these top-level directories and of no other, which enforces the layers: the
# coordinator, the worker and the command use common/ and never each other.
function(wheelfarm_sees target)
  foreach(layer IN LISTS ARGN)
    set(view ${PROJECT_BINARY_DIR}/layers/${layer})
    file(MAKE_DIRECTORY ${view})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${view}/${layer} SYMBOLIC)
    target_include_directories(${target} PUBLIC ${view})
  endforeach()
endfunction()

# The programs look for their data in ../share/wheelfarm, in the build tree as in an installed one.
function(wheelfarm_data name directory)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/wheelfarm)
  file(CREATE_LINK ${directory} ${PROJECT_BINARY_DIR}/share/wheelfarm/${name} SYMBOLIC)
  install(DIRECTORY ${directory}/ DESTINATION share/wheelfarm/${name} USE_SOURCE_PERMISSIONS COMPONENT programs
          PATTERN __pycache__ EXCLUDE PATTERN bazel-* EXCLUDE)
endfunction()
wheelfarm_data(catalog ${PROJECT_SOURCE_DIR}/common/spec/catalog)
wheelfarm_data(diagnosis ${PROJECT_SOURCE_DIR}/common/diagnosis/rules)
wheelfarm_data(scripts ${PROJECT_SOURCE_DIR}/worker/scripts)
wheelfarm_data(templates ${PROJECT_SOURCE_DIR}/coordinator/web/dashboard/templates)
wheelfarm_data(static ${PROJECT_SOURCE_DIR}/coordinator/web/dashboard/static)
wheelfarm_data(command-scripts ${PROJECT_SOURCE_DIR}/cli/scripts)
wheelfarm_data(sample ${PROJECT_SOURCE_DIR}/deploy/sample)

add_subdirectory(proto)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${WHEELFARM_WERROR}>:-Werror>)
add_compile_definitions(WHEELFARM_VERSION="${PROJECT_VERSION}")
add_subdirectory(common)
add_subdirectory(coordinator)
add_subdirectory(worker)
add_subdirectory(cli)
# Parsing the libraries' headers is most of the time that a file takes to compile.
foreach(target wheelfarm_common wheelfarm_coordinator wheelfarm_web wheelfarm_worker wheelfarm)
  target_precompile_headers(${target} PRIVATE
    <absl/algorithm/container.h> <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/strings/str_format.h>
    <absl/strings/str_join.h> <absl/strings/str_replace.h> <absl/strings/str_split.h> <absl/time/clock.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h> <google/protobuf/message.h>
    <google/protobuf/timestamp.pb.h> <re2/re2.h> <filesystem> <future> <iostream> <random>)
endforeach()
add_subdirectory(deploy)
if(WHEELFARM_TESTS)
  add_subdirectory(tests)
endif()
