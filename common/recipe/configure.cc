#include "common/recipe/configure.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/catalog/version.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

std::pair<std::string, std::string> NameAndValue(absl::string_view text) {
  return absl::StrSplit(text, absl::MaxSplits('=', 1));
}

bool NeedsPart(const v1::Spec& spec, const char* part) {
  return absl::c_linear_search(spec.recipe().toolchain_parts(), part);
}

// To the kernels that later releases make with MLIR, "compute_86" means PTX alone, so machine code is asked for too.
std::string CapsList(const v1::Spec& spec) {
  return absl::StrJoin(spec.caps(), ",", [&](std::string* out, const std::string& name) {
    const Capability capability = Capability::Parse(name).value_or(Capability());
    if (spec.recipe().named_caps() && capability.ptx) *out += Capability{capability.number}.Named() + ",";
    *out += spec.recipe().named_caps() ? name : capability.Dotted();
  });
}

// A part that Bazel cannot download comes from the toolchain.
void AddHermeticCuda(const v1::Spec& spec, const ResolvedToolchain& toolchain, Environment& environment) {
  const bool local_cudnn = !spec.cudnn().empty() && spec.recipe().hermetic_cudnn_version().empty();
  if (spec.recipe().hermetic_cuda_version().empty()) environment["LOCAL_CUDA_PATH"] = toolchain.cuda;
  if (local_cudnn) environment["LOCAL_CUDNN_PATH"] = toolchain.cudnn;
  if (!spec.nccl().empty()) environment["LOCAL_NCCL_PATH"] = toolchain.nccl;
}

// Libraries are given by their major version, the only form that every release takes and writes back unchanged.
void AddInstalledCuda(const v1::Spec& spec, const ResolvedToolchain& toolchain, Environment& environment) {
  Strings roots;
  const auto add_root = [&](const std::string& root) {
    if (!absl::c_linear_search(roots, root)) roots.push_back(root);
    return root;
  };
  environment["TF_CUDA_VERSION"] = spec.cuda();
  environment["CUDA_TOOLKIT_PATH"] = add_root(toolchain.cuda);
  if (!spec.cudnn().empty()) {
    environment["TF_CUDNN_VERSION"] = VersionPrefix(spec.cudnn(), 1);
    environment["CUDNN_INSTALL_PATH"] = add_root(toolchain.cudnn);
  }
  if (!spec.nccl().empty()) {
    environment["TF_NCCL_VERSION"] = VersionPrefix(spec.nccl(), 1);
    environment["NCCL_INSTALL_PATH"] = add_root(toolchain.nccl);
  }
  if (NeedsPart(spec, "tensorrt")) environment["TENSORRT_INSTALL_PATH"] = add_root(toolchain.tensorrt);
  add_root("/usr");  // NVIDIA's packages of CUDA 10.1 and 10.2 put cuBLAS there.
  environment["TF_CUDA_PATHS"] = absl::StrJoin(roots, ",");
}

// The options that a plain `bazel build` takes from a bazelrc.
class WrittenOptions {
 public:
  explicit WrittenOptions(absl::string_view bazelrc) {
    static const RE2 kSpacedValue(R"((--(?:action_env|repo_env|define|config)) +)");
    for (const absl::string_view line : absl::StrSplit(bazelrc, '\n')) {
      std::string text = absl::StrReplaceAll(line, {{"\"", ""}, {"\r", ""}});
      RE2::GlobalReplace(&text, kSpacedValue, R"(\1=)");
      const Strings parts = absl::StrSplit(text, " --");
      for (std::size_t i = 1; i < parts.size(); ++i) by_command_[parts.front()].push_back("--" + parts[i]);
    }
    // The real .bazelrc has cuda_clang bring in cuda.
    by_command_["build:cuda_clang"].emplace_back("--config=cuda");
    Strings pending = {"build"};
    while (!pending.empty()) {
      const std::string command = pending.back();
      pending.pop_back();
      for (const std::string& option : by_command_[command]) Take(option, pending);
    }
  }

  bool Has(const std::string& option) const { return options_.contains(option); }
  const Environment& variables() const { return variables_; }

 private:
  void Take(const std::string& option, Strings& pending) {
    const auto [name, value] = NameAndValue(option);
    if (options_.insert(option).second && name == "--config") pending.push_back("build:" + value);
    if (name == "--action_env" || name == "--repo_env")
      variables_[NameAndValue(value).first] = NameAndValue(value).second;
  }

  std::map<std::string, Strings> by_command_;
  std::set<std::string> options_;
  Environment variables_;
};

void CompareVariables(const Environment& written, const v1::Spec& spec, const ResolvedToolchain& toolchain,
                      Strings& differences) {
  // configure looks further paths up for itself, and writes what it finds.
  static const RE2 kRequired(
      "PYTHON_BIN_PATH|TF_CUDA_VERSION|(TF|HERMETIC)_CUDA_COMPUTE_CAPABILITIES|(GCC_HOST|CLANG_CUDA)_COMPILER_PATH");
  static const RE2 kIfWritten(
      "TF_NEED_CUDA|TF_(CUDNN|NCCL)_VERSION|HERMETIC_CUD(A|NN)_VERSION|LOCAL_\\w+_PATH|CLANG_COMPILER_PATH");
  for (const auto& [name, requested] : ConfigureVariables(spec, toolchain)) {
    const auto found = written.find(name);
    if (found == written.end()) {
      if (RE2::FullMatch(name, kRequired)) differences.push_back(absl::StrCat(name, " is missing"));
    } else if (RE2::FullMatch(name, kRequired) || RE2::FullMatch(name, kIfWritten)) {
      const bool same =
          found->second == requested || (requested == toolchain.gcc && found->second == toolchain.real_gcc) ||
          (name == "TF_NCCL_VERSION" && VersionMatches(requested, found->second) && !found->second.empty());
      if (!same)
        differences.push_back(absl::StrCat(name, " is ", Quoted(found->second), " instead of ", Quoted(requested)));
    }
  }
}

}  // namespace

bool HasOwnPython(const v1::Spec& spec) { return !spec.pip().empty() || !spec.recipe().pip_requirements().empty(); }

std::string DistributionName(const v1::Spec& spec) { return absl::StrReplaceAll(spec.package(), {{"-", "_"}}); }

Environment PinnedVariables(const v1::Spec& spec) {
  const v1::Recipe& recipe = spec.recipe();
  Environment pinned;
  if (recipe.hermetic_python()) pinned["TF_PYTHON_VERSION"] = pinned["HERMETIC_PYTHON_VERSION"] = spec.python();
  if (recipe.wheel_target()) pinned["WHEEL_NAME"] = DistributionName(spec);
  if (spec.cuda().empty()) return pinned;
  if (!recipe.hermetic_cuda()) {
    pinned["TF_CUDA_COMPUTE_CAPABILITIES"] = CapsList(spec);
    pinned["TF_NEED_TENSORRT"] = NeedsPart(spec, "tensorrt") ? "1" : "0";
    return pinned;
  }
  pinned["HERMETIC_CUDA_COMPUTE_CAPABILITIES"] = CapsList(spec);
  const std::string key = recipe.hermetic_cuda_version() + recipe.local_cuda_version();
  pinned["HERMETIC_CUDA_VERSION"] = key.empty() ? spec.cuda() : key;
  if (!recipe.hermetic_cudnn_version().empty()) pinned["HERMETIC_CUDNN_VERSION"] = recipe.hermetic_cudnn_version();
  return pinned;
}

Environment ConfigureVariables(const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  const bool clang = spec.compiler() == "clang";
  Environment environment = PinnedVariables(spec);
  for (const std::string& variable : spec.recipe().environment())
    environment[NameAndValue(variable).first] = NameAndValue(variable).second;
  environment["PYTHON_BIN_PATH"] =
      HasOwnPython(spec) ? absl::StrCat(kPythonDirectory, "/bin/python") : toolchain.python;
  // Many of TensorFlow's tools run whichever `python` is on PATH.
  environment["PATH"] = HasOwnPython(spec) ? absl::StrCat(kPythonDirectory, "/bin:", kSearchPath) : kSearchPath;
  if (UsesCheckoutsBazel(spec, toolchain)) environment["PATH"].insert(0, absl::StrCat(kBazelDirectory, ":"));
  environment["USE_DEFAULT_PYTHON_LIB_PATH"] = "1";
  // Unused, since --config=opt is never given: it would also put -march=native on the host tools of older releases.
  environment["CC_OPT_FLAGS"] = "-Wno-sign-compare";
  environment["CC"] = clang ? toolchain.clang : toolchain.gcc;
  environment["TF_NEED_CLANG"] = clang ? "1" : "0";
  if (clang) environment["CLANG_COMPILER_PATH"] = toolchain.clang;
  if (NeedsPart(spec, "mpi")) environment["MPI_HOME"] = toolchain.mpi;
  environment["TF_NEED_CUDA"] = spec.cuda().empty() ? "0" : "1";
  if (spec.cuda().empty()) return environment;
  environment["TF_CUDA_CLANG"] = clang ? "1" : "0";
  environment[clang ? "CLANG_CUDA_COMPILER_PATH" : "GCC_HOST_COMPILER_PATH"] = environment["CC"];
  if (spec.recipe().libcuda_stub()) environment["LD_LIBRARY_PATH"] = StubLibraryPath(toolchain);
  spec.recipe().hermetic_cuda() ? AddHermeticCuda(spec, toolchain, environment)
                                : AddInstalledCuda(spec, toolchain, environment);
  return environment;
}

std::string CudaLibraryPath(const ResolvedToolchain& toolchain) {
  std::string path;
  for (const std::string& prefix : {toolchain.cuda, toolchain.cudnn, toolchain.nccl, toolchain.tensorrt}) {
    // The loader knows the system's own.
    if (prefix.empty() || prefix == "/usr" || absl::StrContains(path, ":" + prefix + "/lib64")) continue;
    absl::StrAppend(&path, ":", prefix, "/lib64:", prefix, "/lib");
  }
  return path;
}

std::string StubLibraryPath(const ResolvedToolchain& toolchain) { return kStubDirectory + CudaLibraryPath(toolchain); }

absl::Status CompareConfiguration(absl::string_view bazelrc, const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  const WrittenOptions written(bazelrc);
  Strings differences;
  CompareVariables(written.variables(), spec, toolchain, differences);
  const auto expect = [&](const std::string& option, bool wanted) {
    if (written.Has(option) != wanted) differences.push_back(option + (wanted ? " is missing" : " is there"));
  };
  expect("--config=cuda", !spec.cuda().empty());
  expect("--config=cuda_clang", !spec.cuda().empty() && spec.compiler() == "clang");
  expect("--config=opt", false);
  for (const std::string& option : spec.recipe().written()) expect(option, true);
  for (const std::string& option : spec.recipe().not_written()) expect(option, false);
  if (differences.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrJoin(differences, "; "));
}

}  // namespace wheelfarm
