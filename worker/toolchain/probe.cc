#include "worker/toolchain/probe.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/toolchain_parts.h"
#include "worker/sandbox/sandbox.h"

namespace wheelfarm {
namespace {

using ProbeResults = std::map<std::string, std::string>;

std::map<std::string, std::string> ProbeVariables(const ToolchainDefinition& definition,
                                                  const std::vector<std::string>& parts) {
  std::map<std::string, std::string> variables = {{"PYTHON", definition.python}, {"BAZEL", definition.bazel},
                                                  {"GCC", definition.gcc},       {"CLANG", definition.clang},
                                                  {"CUDA", definition.cuda},     {"CUDNN", definition.cudnn},
                                                  {"NCCL", definition.nccl},     {"TENSORRT", definition.tensorrt},
                                                  {"MPI", definition.mpi},       {"PARTS", absl::StrJoin(parts, " ")}};
  for (const auto& [part, directory] : definition.layers) {
    const bool is_program = part == "python" || part == "bazel" || IsCompiler(part);
    variables[absl::AsciiStrToUpper(part)] = absl::StrCat(kPartDirectory, "/", part, is_program ? "/bin/" + part : "");
  }
  for (const auto& [part, version] : definition.versions) variables[absl::AsciiStrToUpper(part) + "_VERSION"] = version;
  return variables;
}

absl::StatusOr<ProbeResults> RunProbe(const ToolchainDefinition& definition, const std::vector<std::string>& parts,
                                      SandboxLayout layout, const fs::path& scratch, const CancellationToken& stop) {
  const absl::Cleanup remove_scratch = [&] { RemoveTree(scratch).IgnoreError(); };
  layout.scratch = scratch;
  // Debian's Bazel has no version but its package's.
  if (const fs::path packages = definition.root / "var/lib/dpkg"; PathExists(packages))
    layout.read_only["/var/lib/dpkg"] = packages;
  ASSIGN_OR_RETURN(const std::unique_ptr<Sandbox> sandbox, Sandbox::Start(layout));
  sandbox->TakeProxyListener();
  const SandboxCommand command{.argv = ScriptCommand("probe_toolchain.sh"),
                               .environment = ProbeVariables(definition, parts),
                               .deadline = SteadyNow() + absl::Minutes(10)};
  std::string text;
  ASSIGN_OR_RETURN(const int exit_status, sandbox->Capture(command, text, stop));
  if (exit_status > 128)
    return absl::InternalError(absl::StrCat("the probe of toolchain '", definition.name, "' was killed"));
  ProbeResults results;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string, std::string> result = absl::StrSplit(line, absl::MaxSplits('=', 1));
    results.insert(result);
  }
  if (!results["problem"].empty())
    return absl::InvalidArgumentError(absl::StrCat("toolchain '", definition.name, "': ", results["problem"]));
  if (!results.contains("glibc")) {
    return absl::InvalidArgumentError(absl::StrCat("toolchain '", definition.name, "' cannot be examined (",
                                                   LastLine(text), "); its root needs sh and coreutils"));
  }
  return results;
}

std::string Exec(const std::string& program) { return absl::StrCat("exec ", ShellQuote(program), " \"$@\""); }

std::string BazelLauncher(const std::string& bazel, const fs::path& conda_prefix, bool with_trust_store) {
  std::string script;
  if (!conda_prefix.empty()) {
    // conda-forge's Bazel has no JDK inside, and the helpers that it unpacks cannot find their libraries.
    absl::StrAppend(&script, "export JAVA_HOME=", ShellQuote((conda_prefix / "lib/jvm").string()),
                    " LD_LIBRARY_PATH=", ShellQuote((conda_prefix / "lib").string()), "\n",
                    ShellCommand(ScriptCommand("mend_bazel_helpers.sh", {conda_prefix / "lib"})), "\n");
  }
  if (with_trust_store) {
    // The JDK in an old Bazel has the certificates of its own time.
    absl::StrAppend(&script, R"([ "$1" = --version ] || set -- --host_jvm_args=-Djavax.net.ssl.trustStore=)",
                    kJavaTrustStore, " \"$@\"\n");
  }
  return script + Exec(bazel);
}

void AddCompilerLaunchers(ProbeResults& found, ProbedToolchain& probed) {
  for (const auto& [name, path] : {std::pair{"gcc", &probed.resolved.gcc}, {"clang", &probed.resolved.clang}}) {
    const std::string& script = found[absl::StrCat(name, "_launcher")];
    if (script.empty()) continue;
    probed.layout.launchers[name] = script;
    *path = absl::StrCat(kProgramDirectory, "/", name);
    if (path == &probed.resolved.gcc) probed.resolved.real_gcc = *path;
    // clang looks for its linker beside itself.
    if (path == &probed.resolved.clang && !found["lld_path"].empty())
      probed.layout.launchers["ld.lld"] = Exec(found["lld_path"]);
  }
}

// A build checks out and patches its source with these, and a package has them for a machine that lacks them.
void AddBundledTools(SandboxLayout& layout) {
  if (layout.root != "/" || BundleDirectory().empty()) return;
  for (const std::string tool : {"git", "patch"}) {
    if (PathExists("/usr/bin/" + tool)) continue;
    layout.read_only[kBundleDirectory] = BundleDirectory();
    layout.launchers[tool] = Exec(absl::StrCat(kBundleDirectory, "/tools/", tool));
  }
}

}  // namespace

absl::StatusOr<ProbedToolchain> ProbeToolchain(const ToolchainDefinition& definition,
                                               const std::vector<std::string>& parts, const SandboxLayout& base,
                                               const fs::path& scratch, const CancellationToken& stop) {
  ProbedToolchain probed;
  probed.layout = base;
  probed.layout.root = definition.root;
  probed.layout.mounts = MountsOf(definition);
  for (const auto& [part, directory] : definition.layers)
    probed.layout.read_only[fs::path(kPartDirectory) / part] = directory;
  ASSIGN_OR_RETURN(ProbeResults found, RunProbe(definition, parts, probed.layout, scratch, stop));

  probed.resolved.venv_module = found["venv_module"];
  if (!found["python"].empty() && probed.resolved.venv_module.empty()) {
    // It is better not to use this Python than to find that out after hours of compiling.
    probed.warning = found["python_path"] +
                     " cannot make the environment that wheels are checked in, so it is not used; install python3-venv";
    found["python"].clear();
  } else if (definition.root == "/" && !found["python_lacks_headers"].empty()) {
    probed.warning =
        found["python_path"] + " has no C headers, so it is not used; install python3-dev or python3-devel";
    found["python"].clear();
  }

  probed.description.set_name(definition.name);
  for (const PartInfo& part : kParts) SetVersion(probed.description, part.name, found[part.name]);
  probed.bazel = found["bazel_path"];

  probed.resolved.python = found["python_path"];
  probed.resolved.gcc = found["gcc_path"];
  probed.resolved.clang = found["clang_path"];
  probed.resolved.cuda = found["cuda_path"];
  probed.resolved.cudnn = found["cudnn_path"];
  probed.resolved.real_gcc = found["real_gcc_path"];
  probed.resolved.nccl = found["nccl_path"];
  probed.resolved.tensorrt = found["tensorrt_path"];
  probed.resolved.mpi = found["mpi_path"];
  probed.resolved.bazel_version = found["bazel"];
  probed.resolved.glibc = found["glibc"];
  // TensorFlow's scripts call these by name.
  probed.layout.launchers = {
      {"bazel", BazelLauncher(probed.bazel, found["bazel_conda"], base.read_only.contains(kJavaTrustStore))},
      {"python", Exec(probed.resolved.python)},
      {"python3", Exec(probed.resolved.python)}};
  AddCompilerLaunchers(found, probed);
  AddBundledTools(probed.layout);
  return probed;
}

}  // namespace wheelfarm
