add_library(wheelfarm_common STATIC
  base/daemon.cc
  base/digest.cc
  base/exit_status.cc
  base/file_lock.cc
  base/files.cc
  base/network.cc
  base/process.cc
  base/settings.cc
  base/status.cc
  base/stop_flag.cc
  base/text.cc
  base/token_file.cc
  http/server.cc
  machine/probe.cc
  spec/capability.cc
  spec/catalog.cc
  spec/identity.cc
  spec/plan.cc
  spec/request.cc
  spec/resolve.cc
  spec/version.cc
  wheel/report.cc
  wheel/wheel_file.cc
  wheel/zip_archive.cc)
wheelfarm_sees(wheelfarm_common common)
target_link_libraries(wheelfarm_common
  PUBLIC wheelfarm_messages absl::cleanup absl::statusor absl::str_format absl::strings absl::time OpenSSL::Crypto
         PkgConfig::re2 spdlog::spdlog Threads::Threads
  PRIVATE PkgConfig::microhttpd PkgConfig::zip tomlplusplus::tomlplusplus)

add_library(wheelfarm_rpc STATIC rpc/client.cc)
target_link_libraries(wheelfarm_rpc PUBLIC wheelfarm_common wheelfarm_services)
