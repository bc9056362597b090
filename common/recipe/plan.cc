#include "common/recipe/plan.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/catalog/version.h"
#include "common/recipe/bazel_profile.h"
#include "common/recipe/configure.h"
#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

constexpr absl::string_view kPackage = "tensorflow/tools/pip_package";

template <typename More = Strings>
void AppendAll(Strings& arguments, const More& more) {
  arguments.insert(arguments.end(), more.begin(), more.end());
}

void AddSourceSteps(const v1::Spec& spec, const ResolvedToolchain& toolchain, std::vector<BuildStep>& steps) {
  if (spec.source().has_git()) {
    steps.push_back({"source", {"cp", "-R", absl::StrCat(kPartDirectory, "/source"), ".git"}});
    steps.push_back({"source", {"git", "checkout", "--quiet", "--force"}});
  } else {
    steps.push_back(
        {"source",
         {"tar", "--extract", "--no-same-owner", "--touch", "--file", SandboxInputPath(spec.source().tree_sha256())}});
  }
  for (int i = 0; i < spec.patches_size(); ++i) {
    steps.push_back(
        {"patch", ScriptCommand("apply_patch.sh", {absl::StrCat("patch ", i + 1), SandboxInputPath(spec.patches(i))})});
  }
  for (const v1::Fix& fix : spec.fixes()) {
    for (const v1::Fix::Edit& edit : fix.edits()) {
      steps.push_back({"patch",
                       {toolchain.python, absl::StrCat(kScriptDirectory, "/edit_source.py"), fix.name(), edit.file(),
                        edit.find(), edit.replace()}});
    }
  }
  steps.push_back(
      {"source", ScriptCommand("ask_checkout.sh"), NetworkPolicy::kNoNetwork, BuildStep::Output::kCheckout});
  if (!UsesCheckoutsBazel(spec, toolchain)) return;
  steps.push_back({"fetch",
                   ScriptCommand("fetch_bazel.sh", {toolchain.checkout->bazel, kBazelDirectory, kJavaTrustStore}),
                   NetworkPolicy::kAllowedHosts});
  for (const std::string& url : spec.recipe().bazel_urls())
    steps.back().argv.push_back(absl::StrReplaceAll(url, {{"{version}", toolchain.checkout->bazel}}));
}

// Packages go into a virtual environment, so that the toolchain itself is not changed.
void AddPythonSteps(const v1::Spec& spec, const ResolvedToolchain& toolchain, std::vector<BuildStep>& steps) {
  if (!HasOwnPython(spec)) return;
  steps.push_back({"python", VenvCommand(toolchain)});
  AppendAll(steps.back().argv, {"--system-site-packages", kPythonDirectory});
  steps.push_back({"python",
                   ScriptCommand("install_packages.sh", {kPythonDirectory, PipUpgradeRequirement(spec.python()),
                                                         SandboxInputPath(kConstraintsName)}),
                   NetworkPolicy::kPublicWeb});
  AppendAll(steps.back().argv, OnlyBinaryOptions(spec));
  AppendAll(steps.back().argv, spec.recipe().pip_requirements());
  AppendAll(steps.back().argv, spec.pip());
}

// No platform property is set, so the actions have the same keys as with the HTTP cache.
Strings RemoteExecutionFlags(const ResolvedToolchain& toolchain) {
  const bool has_named_resources = VersionAtLeast(toolchain.bazel_version, "7.4");
  return {"--remote_executor=" + toolchain.executor_url, "--remote_timeout=3600", "--remote_download_outputs=all",
          "--remote_local_fallback", "--spawn_strategy=local",
          // This covers C++ and CUDA. Links and generators read large inputs, and some use the build's own Python.
          "--strategy_regexp=^Compiling\\s=remote,local", "--jobs=" + toolchain.remote_jobs,
          (has_named_resources ? "--local_resources=cpu=" : "--local_cpu_resources=") + toolchain.jobs};
}

Strings CacheFlags(const ResolvedToolchain& toolchain) {
  const std::string& bazel = toolchain.bazel_version;
  if (!VersionAtLeast(bazel, "0.9")) return {};  // Older ones do not key the cache by SHA-256.
  std::string flag = "--remote_cache=";
  if (!VersionAtLeast(bazel, "1.0"))
    flag = VersionAtLeast(bazel, "0.10") ? "--remote_http_cache=" : "--remote_rest_cache=";
  // The relay is silent while it moves a large output, and has time limits of its own.
  Strings flags = {flag + toolchain.cache_url, "--remote_timeout=3600"};
  if (!VersionAtLeast(bazel, "0.15")) flags.emplace_back("--experimental_remote_spawn_cache");
  // Otherwise a blob that the cache loses can fail the build, or leave it "successful" with an output missing.
  if (VersionAtLeast(bazel, "4")) flags.emplace_back("--remote_download_outputs=all");
  return flags;
}

Strings BazelArguments(const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  const v1::Recipe& recipe = spec.recipe();
  Strings arguments = {"--curses=no", "--color=no", "--show_progress_rate_limit=1", "--verbose_failures",
                       "--jobs=" + toolchain.jobs};
  if (VersionAtLeast(toolchain.bazel_version, "0.8")) {
    arguments.push_back(absl::StrCat(VersionAtLeast(toolchain.bazel_version, "0.13") ? "--" : "--experimental_",
                                     "repository_cache=", kDownloadDirectory));
  }
  if (toolchain.has_remade_archives) {
    arguments.push_back(absl::StrCat(VersionAtLeast(toolchain.bazel_version, "0.16") ? "--" : "--experimental_",
                                     "distdir=", kArchiveDirectory));
  }
  for (const std::string& feature : spec.isa()) arguments.push_back("--copt=-m" + feature);
  for (const std::string& name : recipe.configs_if_defined()) {
    if (!toolchain.checkout || toolchain.checkout->configs.contains(name)) arguments.push_back("--config=" + name);
  }
  for (const std::string& name : spec.configs()) arguments.push_back("--config=" + name);
  AppendAll(arguments, recipe.bazel_flags());
  // Any later CUDA config would undo this one.
  if (recipe.hermetic_cuda() && !spec.cuda().empty()) arguments.emplace_back("--config=cuda_wheel");
  AppendAll(arguments, spec.bazel_flags());
  // The last --repo_env wins. Releases for a Bazel without that flag have no config that overrides configure.
  if (VersionAtLeast(toolchain.bazel_version, "1.0")) {
    for (const auto& [name, value] : PinnedVariables(spec))
      arguments.push_back(absl::StrCat("--repo_env=", name, "=", value));
  }
  arguments.push_back(absl::StrCat("//", kPackage, recipe.wheel_target() ? ":wheel" : ":build_pip_package"));
  return arguments;
}

BuildStep PackageStep(const v1::Spec& spec) {
  const std::string outputs = absl::StrCat("bazel-bin/", kPackage);
  if (spec.recipe().wheel_target()) return {"package", {"cp", "-RLv", outputs + "/wheel_house/.", kOutputDirectory}};
  Strings argv = {outputs + "/build_pip_package"};
  // A script that lacks the flag would take it for the output folder.
  if (spec.recipe().project_name_flag()) AppendAll(argv, {"--project_name", DistributionName(spec)});
  argv.emplace_back(kOutputDirectory);
  return {"package", argv};
}

v1::Spec FittedToCheckout(v1::Spec spec, const ResolvedToolchain& toolchain) {
  if (toolchain.checkout && toolchain.checkout->packaging_targets.size() == 1) {
    spec.mutable_recipe()->set_wheel_target(toolchain.checkout->packaging_targets.contains("wheel"));
  }
  return spec;
}

}  // namespace

Checkout Checkout::Parse(absl::string_view answer) {
  Checkout checkout;
  for (absl::string_view line : absl::StrSplit(answer, '\n')) {
    if (absl::ConsumePrefix(&line, "packaging targets: "))
      checkout.packaging_targets = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (absl::ConsumePrefix(&line, "configs: ")) checkout.configs = absl::StrSplit(line, ' ', absl::SkipEmpty());
    RE2::FullMatch(std::string(line), R"(bazel: (\d{1,2}\.\d{1,2}\.\d{1,2}))", &checkout.bazel);
    if (std::string requirement; RE2::FullMatch(std::string(line), R"(requires: (\w.*))", &requirement))
      checkout.requirements.push_back(requirement);
  }
  return checkout;
}

ResolvedToolchain ResolvedToolchain::Unknown(const v1::Spec& spec) {
  return {.python = "<python>",
          .venv_module = spec.python() == "2.7" ? "virtualenv" : "venv",
          .gcc = "<gcc>",
          .real_gcc = "<gcc>",
          .clang = "<clang>",
          .cuda = "<cuda>",
          .cudnn = "<cudnn>",
          .nccl = "<nccl>",
          .tensorrt = "<tensorrt>",
          .mpi = "<mpi>",
          .bazel_version = spec.bazel(),
          .cache_url = "<cache>",
          .jobs = "<jobs>",
          .checkout = std::nullopt};
}

std::string SandboxInputPath(absl::string_view name) { return absl::StrCat(kInputDirectory, "/", name); }

Strings ScriptCommand(absl::string_view name, const Strings& arguments) {
  Strings argv = {"sh", absl::StrCat(kScriptDirectory, "/", name)};
  AppendAll(argv, arguments);
  return argv;
}

bool CanExecuteRemotely(const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  static const RE2 kExecutionFlag(
      R"(^-[jk]|^--[\w-]*(remote|jobs|strategy|local_|keep_going|disk_cache|execution_info))");
  return VersionAtLeast(toolchain.bazel_version, "4") &&
         absl::c_none_of(spec.bazel_flags(),
                         [](const std::string& flag) { return RE2::PartialMatch(flag, kExecutionFlag); });
}

bool UsesCheckoutsBazel(const v1::Spec& spec, const ResolvedToolchain& toolchain) {
  return !spec.recipe().bazel_urls().empty() && toolchain.checkout && !toolchain.checkout->bazel.empty() &&
         toolchain.checkout->bazel != toolchain.bazel_version;
}

Strings OnlyBinaryOptions(const v1::Spec& spec) {
  if (spec.pip_only_binary().empty()) return {};
  return {"--only-binary", absl::StrJoin(spec.pip_only_binary(), ",")};
}

Strings VenvCommand(const ResolvedToolchain& toolchain) {
  Strings argv = {toolchain.python, "-m", toolchain.venv_module};
  if (toolchain.venv_module == "virtualenv") argv.emplace_back("--no-download");
  return argv;
}

// The oldest pips do not look whether a release still supports their Python.
std::string PipUpgradeRequirement(const std::string& python) {
  if (python == "3.3" || python == "3.4") return "pip";
  return VersionAtLeast(python, "3.6") ? "pip>=20.3" : "pip>=20.3,<21";
}

BuildStep LibcudaStubStep(const std::string& name, const ResolvedToolchain& toolchain) {
  return {name,
          {"install", "-D", toolchain.cuda + "/lib64/stubs/libcuda.so", absl::StrCat(kStubDirectory, "/libcuda.so.1")}};
}

BuildPlan MakeBuildPlan(const v1::Spec& requested, const ResolvedToolchain& toolchain) {
  const v1::Spec spec = FittedToCheckout(requested, toolchain);
  BuildPlan plan{.toolchain_steps = {},
                 .environment = ConfigureVariables(spec, toolchain),
                 .steps = {},
                 .cached = !CacheFlags(toolchain).empty()};
  for (int i = 0; i < spec.toolchain_patches_size(); ++i) {
    plan.toolchain_steps.push_back(
        {"toolchain",
         ScriptCommand("patch_toolchain.sh", {absl::StrCat("toolchain patch ", i + 1),
                                              SandboxInputPath(spec.toolchain_patches(i)), toolchain.cuda})});
  }
  if (!spec.recipe().programs().empty()) {
    plan.steps.push_back({"toolchain", ScriptCommand("require_programs.sh", {toolchain.clang})});
    AppendAll(plan.steps.back().argv, spec.recipe().programs());
  }
  AddSourceSteps(spec, toolchain, plan.steps);
  AddPythonSteps(spec, toolchain, plan.steps);
  if (spec.recipe().libcuda_stub()) plan.steps.push_back(LibcudaStubStep("configure", toolchain));
  plan.steps.push_back({"configure", {"./configure"}});
  plan.steps.push_back(
      {"configure", {"cat", ".tf_configure.bazelrc"}, NetworkPolicy::kNoNetwork, BuildStep::Output::kConfiguration});
  Strings arguments = BazelArguments(spec, toolchain);
  // Unlike `bazel fetch`, this takes the build's flags in every version and so fetches just what the build needs.
  plan.steps.push_back(
      {"fetch", {"bazel", "build", "--nobuild"}, NetworkPolicy::kAllowedHosts, BuildStep::Output::kFetched});
  if (VersionAtLeast(toolchain.bazel_version, kFirstBazelWithFetchLog)) {
    plan.steps.back().argv.push_back(
        absl::StrCat("--experimental_workspace_rules_log_file=", kOutputDirectory, "/", kFetchLogName));
  }
  AppendAll(plan.steps.back().argv, arguments);
  plan.steps.push_back({"build", {"bazel", "build"}});
  if (VersionAtLeast(toolchain.bazel_version, kFirstBazelWithProfile))
    plan.steps.back().argv.push_back(absl::StrCat("--profile=", kOutputDirectory, "/", kBazelProfileName));
  if (toolchain.executor_url.empty()) {
    AppendAll(plan.steps.back().argv, CacheFlags(toolchain));
  } else {
    AppendAll(plan.steps.back().argv, RemoteExecutionFlags(toolchain));
    std::erase(arguments, "--jobs=" + toolchain.jobs);
  }
  AppendAll(plan.steps.back().argv, arguments);
  plan.steps.push_back(PackageStep(spec));
  return plan;
}

}  // namespace wheelfarm
