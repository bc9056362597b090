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

add_compile_definitions(WHEELFARM_VERSION="${PROJECT_VERSION}")

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_DEPEND=1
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
find_package(ZLIB REQUIRED)
pkg_check_modules(elf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_package(zydis REQUIRED)
find_file(MUSTACHE kainjow/mustache.hpp REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# Parsing the libraries' headers is most of the time that a file takes to compile. So they are precompiled once, and
# the sources of each target are compiled as one file. Two sources in a folder must not define the same name.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_library(third_party INTERFACE)
target_link_libraries(third_party INTERFACE absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::node_hash_map
                      absl::statusor absl::str_format absl::strings absl::time PkgConfig::re2 protobuf::libprotobuf
                      spdlog::spdlog Threads::Threads)
file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(precompiled_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(precompiled_headers PRIVATE third_party)
target_precompile_headers(precompiled_headers PRIVATE
  <absl/algorithm/container.h> <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h> <absl/strings/str_replace.h> <absl/strings/str_split.h>
  <absl/time/clock.h> <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
  <google/protobuf/message.h> <google/protobuf/timestamp.pb.h> <re2/re2.h> <spdlog/spdlog.h> <filesystem> <future>
  <iostream> <random>)

# Makes `target` from the sources of `folder`. They can include the headers of that folder and of the folders in the
# remaining arguments, and no others. A folder must be declared before it is used, so there can be no cycle.
function(wheelfarm_compile_folder target folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cc)
  target_sources(${target} PRIVATE ${sources} ${PROJECT_BINARY_DIR}/empty.cc)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)

  set(view ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${view})

  target_link_libraries(${target} PUBLIC wheelfarm_messages)
  foreach(used IN LISTS ARGN)
    string(REPLACE / _ library ${used})
    if(NOT TARGET ${library})
      message(FATAL_ERROR "${folder} uses ${used}, which must be declared before it")
    endif()
    target_link_libraries(${target} PUBLIC ${library})
  endforeach()
endfunction()

# wheelfarm_library(FOLDER [HOT] [USES FOLDER_OR_TARGET...]) makes the library of one folder: common/base becomes
# common_base. HOT is for a folder with a hot loop, which is worth the time that -O2 takes.
function(wheelfarm_library folder)
  cmake_parse_arguments(ARG "HOT" "" "USES" ${ARGN})
  string(REPLACE / _ target ${folder})
  add_library(${target} STATIC)
  wheelfarm_compile_folder(${target} ${folder} ${ARG_USES})
  if(ARG_HOT AND NOT CMAKE_BUILD_TYPE)
    # gcc 12 crashes on a header that was precompiled at another level of optimisation.
    target_compile_options(${target} PRIVATE -O2)
  else()
    target_precompile_headers(${target} REUSE_FROM precompiled_headers)
  endif()
endfunction()

# wheelfarm_program(NAME FOLDER USES FOLDER_OR_TARGET...) makes a program from the sources directly in a folder.
function(wheelfarm_program name folder)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  add_executable(${name})
  wheelfarm_compile_folder(${name} ${folder} ${ARG_USES})
  target_precompile_headers(${name} REUSE_FROM precompiled_headers)
endfunction()

# The programs look for their data in ../share/wheelfarm, in the build tree as in an installed one.
function(wheelfarm_data name directory)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/wheelfarm)
  file(CREATE_LINK ${directory} ${PROJECT_BINARY_DIR}/share/wheelfarm/${name} SYMBOLIC)
  install(DIRECTORY ${directory}/ DESTINATION share/wheelfarm/${name} USE_SOURCE_PERMISSIONS COMPONENT programs
          PATTERN __pycache__ EXCLUDE PATTERN bazel-* EXCLUDE)
endfunction()
wheelfarm_data(catalog ${PROJECT_SOURCE_DIR}/common/catalog/data)
wheelfarm_data(diagnosis ${PROJECT_SOURCE_DIR}/common/diagnosis/rules)
wheelfarm_data(scripts ${PROJECT_SOURCE_DIR}/worker/scripts)
wheelfarm_data(templates ${PROJECT_SOURCE_DIR}/coordinator/dashboard/templates)
wheelfarm_data(static ${PROJECT_SOURCE_DIR}/coordinator/dashboard/static)
wheelfarm_data(installer ${PROJECT_SOURCE_DIR}/coordinator/install/scripts)
wheelfarm_data(completion ${PROJECT_SOURCE_DIR}/cli/completion)
wheelfarm_data(command-scripts ${PROJECT_SOURCE_DIR}/cli/scripts)
wheelfarm_data(apparmor ${PROJECT_SOURCE_DIR}/deploy/apparmor)
wheelfarm_data(sample ${PROJECT_SOURCE_DIR}/deploy/sample)

add_subdirectory(proto)

# gcc takes each source of a unity build for a header, and would warn of the types in its unnamed namespace.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
                    $<$<BOOL:${WHEELFARM_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # This warns of every function that takes a temporary and returns a reference to something else.
  add_compile_options(-Wno-dangling-reference)
endif()
add_subdirectory(common)
add_subdirectory(coordinator)
add_subdirectory(worker)
add_subdirectory(cli)
add_subdirectory(deploy)
if(WHEELFARM_TESTS)
  add_subdirectory(tests)
endif()
