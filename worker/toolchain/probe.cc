#include "worker/toolchain/probe.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "worker/sandbox/sandbox.h"

namespace wheelfarm {
namespace {

using Findings = std::map<std::string, std::string>;

absl::StatusOr<Findings> RunProbe(const ToolchainDefinition& definition, SandboxLayout layout, const fs::path& scratch,
                                  const StopFlag& stop) {
  const absl::Cleanup remove_scratch = [&] { RemoveTree(scratch).IgnoreError(); };
  layout.scratch = scratch;
  // Debian's Bazel has no version but its package's.
  if (definition.root == "/" && PathExists("/var/lib/dpkg")) layout.mounts.emplace_back("/var/lib/dpkg");
  ASSIGN_OR_RETURN(const std::unique_ptr<Sandbox> sandbox, Sandbox::Start(layout));
  sandbox->TakeProxyListener();
  const SandboxCommand command{.argv = {"/bin/sh", absl::StrCat(kScriptDirectory, "/probe_toolchain.sh")},
                               .environment = {{"PYTHON", definition.python},
                                               {"BAZEL", definition.bazel},
                                               {"GCC", definition.gcc},
                                               {"CLANG", definition.clang},
                                               {"CUDA", definition.cuda},
                                               {"CUDNN", definition.cudnn},
                                               {"NCCL", definition.nccl},
                                               {"TENSORRT", definition.tensorrt},
                                               {"MPI", definition.mpi}},
                               .deadline = absl::Now() + absl::Minutes(10)};
  std::string text;
  const auto collect = [&](absl::string_view piece) {
    absl::StrAppend(&text, piece);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(sandbox->Run(command, collect, stop).status());
  Findings findings;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string, std::string> finding = absl::StrSplit(line, absl::MaxSplits('=', 1));
    findings.insert(finding);
  }
  if (!findings["problem"].empty())
    return absl::InvalidArgumentError(absl::StrCat("toolchain '", definition.name, "': ", findings["problem"]));
  if (!IsSha256Hex(findings["fingerprint"])) {
    return absl::InvalidArgumentError(absl::StrCat("toolchain '", definition.name, "' cannot be examined (",
                                                   LastLine(text), "); its root needs sh and coreutils"));
  }
  return findings;
}

std::string Exec(const std::string& program) { return absl::StrCat("exec ", ShellWord(program), " \"$@\""); }

std::string BazelLauncher(const std::string& bazel) {
  const fs::path prefix = CondaPrefixOf(bazel);
  if (prefix.empty()) return Exec(bazel);
  // conda-forge's Bazel has no JDK inside, and the helpers that it unpacks cannot find their libraries.
  return absl::StrCat("export JAVA_HOME=", ShellWord((prefix / "lib/jvm").string()),
                      " LD_LIBRARY_PATH=", ShellWord((prefix / "lib").string()), "\n", Exec(bazel));
}

}  // namespace

absl::StatusOr<ProbedToolchain> ProbeToolchain(const ToolchainDefinition& definition,
                                               const std::vector<fs::path>& secrets, const fs::path& scratch,
                                               const StopFlag& stop) {
  ProbedToolchain probed;
  probed.layout = {.root = definition.root, .mounts = MountsOf(definition), .secrets = secrets};
  ASSIGN_OR_RETURN(Findings found, RunProbe(definition, probed.layout, scratch, stop));
  probed.site.venv_module = found["venv_module"];
  if (!found["python"].empty() && probed.site.venv_module.empty()) {
    // Better unused than found wanting after hours of compiling.
    probed.warning = found["python_path"] +
                     " cannot make the environment that wheels are checked in, so it is not used; install python3-venv";
    found["python"].clear();
  }

  v1::Toolchain& description = probed.description;
  description.set_name(definition.name);
  description.set_fingerprint(found["fingerprint"].substr(0, 32));
  description.set_python(found["python"]);
  description.set_bazel(found["bazel"]);
  description.set_gcc(found["gcc"]);
  description.set_clang(found["clang"]);
  description.set_cuda(found["cuda"]);
  description.set_cudnn(found["cudnn"]);
  description.set_nccl(found["nccl"]);
  description.set_tensorrt(found["tensorrt"]);
  description.set_mpi(found["mpi"]);
  description.set_glibc(found["glibc"]);

  probed.site.python = found["python_path"];
  probed.site.gcc = found["gcc_path"];
  probed.site.clang = found["clang_path"];
  probed.site.cuda = found["cuda_path"];
  probed.site.cudnn = found["cudnn_path"];
  probed.site.real_gcc = found["real_gcc_path"];
  probed.site.nccl = found["nccl_path"];
  probed.site.tensorrt = found["tensorrt_path"];
  probed.site.mpi = found["mpi_path"];
  probed.site.bazel_version = found["bazel"];
  // TensorFlow's scripts call these by name.
  probed.layout.launchers = {{"bazel", BazelLauncher(found["bazel_path"])},
                             {"python", Exec(probed.site.python)},
                             {"python3", Exec(probed.site.python)}};
  return probed;
}

}  // namespace wheelfarm
