add_library(wheelfarm_common STATIC
  base/certificates.cc
  base/clock.cc
  base/daemon.cc
  base/digest.cc
  base/exit_status.cc
  base/file_lock.cc
  base/files.cc
  base/invitation.cc
  base/json.cc
  base/mapped_file.cc
  base/network.cc
  base/parallel.cc
  base/partial_file.cc
  base/pem.cc
  base/process.cc
  base/settings.cc
  base/spelling.cc
  base/status.cc
  base/stop_flag.cc
  base/table.cc
  base/text.cc
  base/token_file.cc
  diagnosis/diagnoser.cc
  diagnosis/explain.cc
  diagnosis/line_splitter.cc
  diagnosis/passing_fault.cc
  diagnosis/rules.cc
  http/form.cc
  http/messages.cc
  http/ranges.cc
  http/server.cc
  http/slow_lane.cc
  http/waiting_room.cc
  inspect/cuda_claims.cc
  inspect/elf_file.cc
  inspect/fatbin.cc
  inspect/fitness.cc
  inspect/gpu_coverage.cc
  inspect/inspect.cc
  inspect/instructions.cc
  inspect/requirements.cc
  machine/pasted_cpu.cc
  machine/pasted_gpus.cc
  machine/pasted_system.cc
  machine/probe.cc
  machine/profile.cc
  machine/tool_output.cc
  spec/assess.cc
  spec/capability.cc
  spec/catalog.cc
  spec/catalog_files.cc
  spec/catalog_toolchains.cc
  spec/catalog_values.cc
  spec/configure.cc
  spec/cuda_runtime.cc
  spec/cpu_names.cc
  spec/gpu_names.cc
  spec/identity.cc
  spec/order.cc
  spec/patch.cc
  spec/plan.cc
  spec/request_flags.cc
  spec/requirement.cc
  spec/solver/choices.cc
  spec/solver/complete.cc
  spec/solver/cudnn.cc
  spec/solver/judge.cc
  spec/solver/make_spec.cc
  spec/solver/nearest.cc
  spec/solver/supply.cc
  spec/toolchain_parts.cc
  spec/tree_archive.cc
  spec/typed/caps.cc
  spec/typed/isa.cc
  spec/typed/machines.cc
  spec/typed/request.cc
  spec/typed/source.cc
  spec/typed/switches.cc
  spec/typed/versions.cc
  spec/version.cc
  wheel/record.cc
  wheel/report.cc
  wheel/speedup.cc
  wheel/wheel_file.cc
  wheel/zip_archive.cc
  wheel/zip_layout.cc
  words/phrases.cc)
# The search for the nearest request is the one hot loop outside a library.
# gcc 12 crashes on a header that was precompiled at another level of optimisation.
set_source_files_properties(spec/solver/choices.cc spec/solver/complete.cc spec/solver/judge.cc
                            spec/solver/supply.cc spec/version.cc
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:>:-O2> SKIP_PRECOMPILE_HEADERS ON)
wheelfarm_sees(wheelfarm_common common)
target_link_libraries(wheelfarm_common
  PUBLIC wheelfarm_messages absl::cleanup absl::statusor absl::str_format absl::strings absl::time OpenSSL::Crypto
         PkgConfig::re2 spdlog::spdlog Threads::Threads
  PRIVATE ${ZYDIS} PkgConfig::elf PkgConfig::lz4 PkgConfig::microhttpd PkgConfig::zip PkgConfig::zstd
          tomlplusplus::tomlplusplus)

add_library(wheelfarm_rpc STATIC rpc/client.cc)
target_link_libraries(wheelfarm_rpc PUBLIC wheelfarm_common wheelfarm_services)
