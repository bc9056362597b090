#include "common/spec/catalog.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <set>

#include "common/base/process.h"
#include "common/base/settings.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/version.h"

namespace wheelfarm {
namespace {

constexpr int64_t kMostMb = 100'000'000;

std::vector<std::string> ReadEnvironment(const Settings& table) {
  std::vector<std::string> variables = table.Texts("environment");
  for (const std::string& variable : variables) {
    if (!absl::StrContains(variable, '=')) table.Reject("environment", "must be a list of \"NAME=VALUE\"");
  }
  return variables;
}

Release ReadRelease(const Settings& table) {
  Release release;
  release.latest = table.RequiredText("latest");
  if (absl::c_count(release.latest, '.') != 2) table.Reject("latest", "must have three parts, such as \"2.8.4\"");
  release.pythons = table.Texts("python");
  if (release.pythons.empty()) table.Reject("python", "is missing; list the versions that the release supports");
  absl::c_sort(release.pythons, [](const auto& a, const auto& b) { return CompareVersions(a, b) < 0; });
  release.default_python = table.Text("default_python", release.pythons.empty() ? "" : release.pythons.back());
  release.bazel = table.RequiredText("bazel");
  release.oldest_bazel = table.Text("oldest_bazel", release.bazel);
  release.newest_bazel = table.Text("newest_bazel", release.bazel);
  release.compiler = table.Text("compiler", "gcc");
  if (release.compiler != "gcc" && release.compiler != "clang") table.Reject("compiler", "must be gcc or clang");
  release.cuda = table.RequiredText("cuda");
  release.cudnn = table.Text("cudnn");
  release.hermetic_cudnn = table.Text("hermetic_cudnn");
  release.pip_constraints = table.Texts("pip_constraints");
  return release;
}

Project ReadProject(const Settings& table) {
  Project project;
  project.package = table.RequiredText("package");
  if (!IsPlainName(project.package)) table.Reject("package", "must be a name that pip can install");
  project.module = table.RequiredText("module");
  project.other_packages = table.Texts("other_packages");
  project.sample = table.Boolean("sample", false);
  project.git = table.Text("git");
  project.tree = table.Path("tree");
  if (project.git.empty() == project.tree.empty()) table.Reject("git", "or tree must be given, and not both");
  project.default_release = table.Text("default_release");
  project.environment = ReadEnvironment(table);
  project.needs.set_memory_mb(table.Integer("memory_mb", 7000, 1, kMostMb));
  project.needs.set_disk_mb(table.Integer("disk_mb", 60000, 1, kMostMb));
  project.needs.set_memory_per_compile_mb(table.Integer("memory_per_compile_mb", 2000, 1, kMostMb));
  for (const Settings& release : table.Tables("release")) project.releases.push_back(ReadRelease(release));
  if (project.releases.empty()) table.Reject("release", "is missing; add a [[project.release]]");
  absl::c_sort(project.releases, [](const auto& a, const auto& b) { return CompareVersions(a.latest, b.latest) < 0; });
  return project;
}

Era ReadEra(const Settings& table) {
  Era era{.from = table.Text("from"), .until = table.Text("until"), .recipe = {}};
  era.recipe.set_wheel_target(table.Boolean("wheel_target", false));
  era.recipe.set_project_name_flag(table.Boolean("project_name_flag", false));
  era.recipe.set_named_caps(table.Boolean("named_caps", false));
  era.recipe.set_hermetic_python(table.Boolean("hermetic_python", false));
  era.recipe.set_hermetic_cuda(table.Boolean("hermetic_cuda", false));
  for (const std::string& variable : ReadEnvironment(table)) era.recipe.add_environment(variable);
  for (const std::string& flag : table.Texts("bazel_flags")) era.recipe.add_bazel_flags(flag);
  return era;
}

CudaRelease ReadCuda(const Settings& table) {
  CudaRelease cuda;
  for (const std::string& text : table.Texts("caps")) {
    if (!absl::SimpleAtoi(text, &cuda.caps.emplace_back())) table.Reject("caps", "must be numbers such as 86");
  }
  if (cuda.caps.empty()) table.Reject("caps", "is missing; list what its nvcc compiles for");
  absl::c_sort(cuda.caps);
  cuda.newest_gcc = static_cast<int>(table.Integer("newest_gcc", 0, 0, 1000));
  cuda.hermetic = table.Text("hermetic");
  return cuda;
}

absl::Status ReadInto(Catalog& catalog, const fs::path& path) {
  ASSIGN_OR_RETURN(const Settings file, Settings::Load(path));
  for (const Settings& table : file.Tables("project")) {
    Project project = ReadProject(table);
    std::erase_if(catalog.projects, [&](const Project& earlier) { return earlier.package == project.package; });
    catalog.projects.push_back(std::move(project));
  }
  for (const Settings& table : file.Tables("era")) catalog.eras.push_back(ReadEra(table));
  for (const Settings& table : file.Tables("cuda")) catalog.cuda[table.RequiredText("version")] = ReadCuda(table);
  for (const Settings& table : file.Tables("cpu_feature")) {
    const std::string name = table.RequiredText("name");
    catalog.cpu_features[name] = {.cpuinfo = table.Text("cpuinfo", name), .implies = table.Texts("implies")};
  }
  for (const Settings& table : file.Tables("gpu")) {
    const std::string capability = table.RequiredText("capability");
    for (const std::string& name : table.Texts("names")) catalog.gpu_capabilities[name] = capability;
  }
  return file.Finish();
}

}  // namespace

const Release* Project::FindRelease(absl::string_view version) const {
  const std::string series = VersionPrefix(version, 2);
  const auto found = absl::c_find_if(releases, [&](const Release& r) { return VersionPrefix(r.latest, 2) == series; });
  return found == releases.end() ? nullptr : &*found;
}

absl::StatusOr<Catalog> Catalog::Load(const std::vector<fs::path>& extra_files) {
  const fs::path directory = DataDirectory() / "catalog";
  std::vector<fs::path> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, error)) {
    if (entry.path().extension() == ".toml") files.push_back(entry.path());
  }
  if (files.empty()) {
    return absl::InternalError("no catalog in " + directory.string() + "; keep bin/ and share/ side by side");
  }
  absl::c_sort(files);
  files.insert(files.end(), extra_files.begin(), extra_files.end());
  Catalog catalog;
  for (const fs::path& file : files) RETURN_IF_ERROR(ReadInto(catalog, file));
  return catalog;
}

const Project* Catalog::ProjectToBuild(bool sample) const {
  const auto found =
      std::find_if(projects.rbegin(), projects.rend(), [&](const auto& p) { return p.sample == sample; });
  return found == projects.rend() ? nullptr : &*found;
}

const Project* Catalog::ProjectOfPackage(absl::string_view package) const {
  const auto found = absl::c_find_if(projects, [&](const Project& project) {
    return project.package == package || absl::c_linear_search(project.other_packages, package);
  });
  return found == projects.end() ? nullptr : &*found;
}

std::vector<std::string> Catalog::WithImpliedFeatures(std::vector<std::string> features) const {
  std::set<std::string> all;
  while (!features.empty()) {
    const auto found = cpu_features.find(features.back());
    const bool is_new = all.insert(features.back()).second;
    features.pop_back();
    if (is_new && found != cpu_features.end()) absl::c_copy(found->second.implies, std::back_inserter(features));
  }
  return {all.begin(), all.end()};
}

}  // namespace wheelfarm
