#include "common/spec/plan.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "common/spec/capability.h"
#include "common/spec/version.h"

namespace wheelfarm {
namespace {

using Environment = std::map<std::string, std::string>;
using Words = std::vector<std::string>;

constexpr absl::string_view kPackage = "tensorflow/tools/pip_package";

void Append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

std::string CapsList(const v1::Spec& spec) {
  return absl::StrJoin(spec.caps(), ",", [&](std::string* out, const std::string& name) {
    *out += spec.recipe().named_caps() ? name : Capability::Parse(name).value_or(Capability()).Dotted();
  });
}

std::string PackageName(const v1::Spec& spec) { return absl::StrReplaceAll(spec.package(), {{"-", "_"}}); }

// What a named config of TensorFlow's can override. These are given to configure and then again, last, to Bazel.
Environment PinnedVariables(const v1::Spec& spec) {
  const v1::Recipe& recipe = spec.recipe();
  Environment pinned;
  if (recipe.hermetic_python()) pinned["TF_PYTHON_VERSION"] = pinned["HERMETIC_PYTHON_VERSION"] = spec.python();
  if (recipe.wheel_target()) pinned["WHEEL_NAME"] = PackageName(spec);
  if (spec.cuda().empty()) return pinned;
  if (!recipe.hermetic_cuda()) {
    pinned["TF_CUDA_COMPUTE_CAPABILITIES"] = CapsList(spec);
    pinned["TF_NEED_TENSORRT"] = "0";
    return pinned;
  }
  pinned["HERMETIC_CUDA_COMPUTE_CAPABILITIES"] = CapsList(spec);
  pinned["HERMETIC_CUDA_VERSION"] =
      recipe.hermetic_cuda_version().empty() ? spec.cuda() : recipe.hermetic_cuda_version();
  if (!recipe.hermetic_cudnn_version().empty()) pinned["HERMETIC_CUDNN_VERSION"] = recipe.hermetic_cudnn_version();
  return pinned;
}

void AddCudaVariables(const v1::Spec& spec, const BuildSite& site, Environment& environment) {
  const bool clang = spec.compiler() == "clang";
  environment["TF_CUDA_CLANG"] = clang ? "1" : "0";
  environment[clang ? "CLANG_CUDA_COMPILER_PATH" : "GCC_HOST_COMPILER_PATH"] = clang ? site.clang : site.gcc;
  if (!spec.recipe().hermetic_cuda_version().empty()) return;
  const bool cudnn = !spec.cudnn().empty();
  if (spec.recipe().hermetic_cuda()) {
    environment["LOCAL_CUDA_PATH"] = site.cuda;
    if (cudnn) environment["LOCAL_CUDNN_PATH"] = site.cudnn;
    return;
  }
  environment["TF_CUDA_VERSION"] = spec.cuda();
  environment["CUDA_TOOLKIT_PATH"] = environment["TF_CUDA_PATHS"] = site.cuda;
  if (!cudnn) return;
  environment["TF_CUDNN_VERSION"] = spec.cudnn();
  environment["CUDNN_INSTALL_PATH"] = site.cudnn;
  if (site.cudnn != site.cuda) environment["TF_CUDA_PATHS"] += "," + site.cudnn;
}

// Every question gets an answer, because configure's defaults depend on the machine.
Environment ConfigureVariables(const v1::Spec& spec, const BuildSite& site) {
  const bool clang = spec.compiler() == "clang";
  Environment environment = PinnedVariables(spec);
  for (const std::string& variable : spec.recipe().environment()) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(variable, absl::MaxSplits('=', 1));
    environment[parts.first] = parts.second;
  }
  environment["PYTHON_BIN_PATH"] = site.python;
  environment["USE_DEFAULT_PYTHON_LIB_PATH"] = "1";
  // Unused, since --config=opt is never given: it would also put -march=native on the host tools of older releases.
  environment["CC_OPT_FLAGS"] = "-Wno-sign-compare";
  environment["CC"] = clang ? site.clang : site.gcc;
  environment["TF_NEED_CLANG"] = clang ? "1" : "0";
  if (clang) environment["CLANG_COMPILER_PATH"] = site.clang;
  environment["TF_NEED_CUDA"] = spec.cuda().empty() ? "0" : "1";
  if (!spec.cuda().empty()) AddCudaVariables(spec, site, environment);
  return environment;
}

Words CacheFlags(const BuildSite& site) {
  const std::string& bazel = site.bazel_version;
  if (!VersionAtLeast(bazel, "0.9")) return {};  // Older ones do not key the cache by SHA-256.
  std::string flag = "--remote_cache=";
  if (!VersionAtLeast(bazel, "1.0"))
    flag = VersionAtLeast(bazel, "0.10") ? "--remote_http_cache=" : "--remote_rest_cache=";
  // The relay is silent while it moves a large output, and has time limits of its own.
  Words flags = {flag + site.cache_url, "--remote_timeout=3600"};
  if (!VersionAtLeast(bazel, "0.15")) flags.emplace_back("--experimental_remote_spawn_cache");
  // Otherwise a blob that the cache loses can fail the build, or leave it "successful" with an output missing.
  if (VersionAtLeast(bazel, "4")) flags.emplace_back("--remote_download_outputs=all");
  return flags;
}

Words BazelArguments(const v1::Spec& spec, const BuildSite& site) {
  const v1::Recipe& recipe = spec.recipe();
  Words words = {"--curses=no", "--color=no", "--show_progress_rate_limit=1", "--verbose_failures",
                 absl::StrCat("--jobs=", site.jobs)};
  Append(words, CacheFlags(site));
  for (const std::string& feature : spec.isa()) words.push_back("--copt=-m" + feature);
  if (recipe.hermetic_cuda() && !spec.cuda().empty()) words.emplace_back("--config=cuda_wheel");
  Append(words, {recipe.bazel_flags().begin(), recipe.bazel_flags().end()});
  // The last --repo_env wins, so these come after every config.
  if (VersionAtLeast(site.bazel_version, "1.0")) {
    for (const auto& [name, value] : PinnedVariables(spec))
      words.push_back(absl::StrCat("--repo_env=", name, "=", value));
  }
  words.push_back(absl::StrCat("//", kPackage, recipe.wheel_target() ? ":wheel" : ":build_pip_package"));
  return words;
}

Step SourceStep(const v1::Source& source, const BuildSite& site) {
  if (!source.has_git())
    return {"source", {"tar", "--extract", "--no-same-owner", "--touch", "--file", site.source_archive}};
  return {"source",
          {"git", "-c", "advice.detachedHead=false", "clone", "--depth=1", "--branch=" + source.git().tag(), "--",
           source.git().url(), "."},
          /*downloads=*/true};
}

Step PackageStep(const v1::Spec& spec, const BuildSite& site) {
  const std::string outputs = absl::StrCat("bazel-bin/", kPackage);
  if (spec.recipe().wheel_target())
    return {"package", {"cp", "-RLv", outputs + "/wheel_house/.", site.wheel_directory}};
  Words argv = {outputs + "/build_pip_package"};
  // A script that lacks the flag would take it for the output folder.
  if (spec.recipe().project_name_flag()) Append(argv, {"--project_name", PackageName(spec)});
  argv.push_back(site.wheel_directory);
  return {"package", argv};
}

}  // namespace

Plan MakePlan(const v1::Spec& spec, const BuildSite& site) {
  // Unlike `bazel fetch`, this takes the build's flags in every version and so fetches just what the build needs.
  Words fetch = {"bazel", "build", "--nobuild"};
  Words build = {"bazel", "build"};
  const Words arguments = BazelArguments(spec, site);
  Append(fetch, arguments);
  Append(build, arguments);
  return {.environment = ConfigureVariables(spec, site),
          .steps = {SourceStep(spec.source(), site),
                    {"configure", {"./configure"}},
                    {"fetch", fetch, /*downloads=*/true},
                    {"build", build},
                    PackageStep(spec, site)},
          .cached = !CacheFlags(site).empty()};
}

}  // namespace wheelfarm
