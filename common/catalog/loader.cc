// Implements Catalog::Load.
#include "common/catalog/loader.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <set>

#include "common/base/config_file.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/catalog/capability.h"
#include "common/catalog/catalog.h"
#include "common/net/address.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

constexpr int64_t kMaxMb = 100'000'000;

std::string OneOf(const ConfigFile& table, absl::string_view key, const std::string& fallback, const Texts& choices) {
  std::string text = table.Text(key, fallback);
  if (text != fallback && !absl::c_linear_search(choices, text))
    table.Reject(key, "must be " + JoinWithAnd(choices, "or"));
  return text;
}

int ReadCapability(const ConfigFile& table, absl::string_view key, const std::string& text) {
  const std::optional<Capability> capability = Capability::Parse(text);
  if (!capability) table.Reject(key, "must hold compute capabilities, such as 8.6");
  return capability.value_or(Capability()).number;
}

BuildCondition ReadCondition(const ConfigFile& table, const Catalog& catalog) {
  std::set<std::string> names;
  for (const FeatureSwitch& feature : catalog.features) names.insert(feature.name);
  const Texts features(names.begin(), names.end());
  const auto cpu_feature = [&](const char* key) {
    std::string name = table.Text(key);
    if (!name.empty() && !catalog.cpu_features.contains(name)) table.Reject(key, "must be the name of a cpu_feature");
    return name;
  };
  return {.gpu = table.Boolean("gpu", false),
          .cuda = ReadRange(table, "cuda"),
          .cudnn = ReadRange(table, "cudnn"),
          .caps = ReadRange(table, "caps"),
          .python = ReadRange(table, "python"),
          .compiler = OneOf(table, "compiler", "", {"gcc", "clang"}),
          .compiler_version = ReadRange(table, "compiler_version"),
          .feature_on = OneOf(table, "feature_on", "", features),
          .feature_off = OneOf(table, "feature_off", "", features),
          .builds_nccl = table.Boolean("builds_nccl", false),
          .with_isa = cpu_feature("with_isa"),
          .without_isa = cpu_feature("without_isa")};
}

v1::Fix ReadFix(const ConfigFile& table) {
  v1::Fix fix;
  fix.set_name(table.RequiredText("name"));
  for (const ConfigFile& entry : table.Tables("edits")) {
    v1::Fix::Edit& edit = *fix.add_edits();
    edit.set_file(entry.RequiredText("file"));
    edit.set_find(entry.RequiredText("find"));
    edit.set_replace(entry.Text("replace"));
    if (edit.file().starts_with('/') || absl::StrContains(edit.file(), ".."))
      entry.Reject("file", "must be a path within the source, such as \"tensorflow/workspace.bzl\"");
  }
  return fix;
}

void AddDownloadableCudnns(Catalog& catalog) {
  for (auto& [cuda, toolkit] : catalog.toolkits) {
    for (const LayerSource& source : catalog.layer_sources) {
      if (source.part == "cudnn" && !source.version.empty() &&
          (!source.cuda.has_bounds() || source.cuda.Contains(cuda)))
        toolkit.cudnns.push_back(VersionPrefix(source.version, 2));
    }
    SortVersions(toolkit.cudnns);
  }
}

class CatalogFileReader {
 public:
  CatalogFileReader(Catalog& catalog, const ConfigFile& file)
      : catalog_(catalog), file_(file), applies_to_(file.Text("applies_to")) {}

  void Read() {
    for (const ConfigFile& table : file_.Tables("project")) ReadProject(table);
    for (const ConfigFile& table : file_.Tables("release")) ReadRelease(table);
    for (const ConfigFile& table : file_.Tables("feature")) ReadFeature(table);
    for (const ConfigFile& table : file_.Tables("era")) catalog_.eras.push_back(ReadEra(table));
    for (const ConfigFile& table : file_.Tables("fix")) {
      Era& era = catalog_.eras.emplace_back(ReadEra(table));
      era.fix = ReadFix(table);
      era.why = table.RequiredText("why");
    }
    for (const ConfigFile& table : file_.Tables("conflict")) ReadConflict(table);
    for (const ConfigFile& table : file_.Tables("config")) ReadConfig(table);
    for (const ConfigFile& table : file_.Tables("cuda")) ReadToolkit(table);
    for (const ConfigFile& table : file_.Tables("cuda_runtime")) ReadCudaRuntime(table);
    for (const ConfigFile& table : file_.Tables("gpu")) ReadGpu(table);
    for (const ConfigFile& table : file_.Tables("cpu_feature")) ReadCpuFeature(table);
    for (const ConfigFile& table : file_.Tables("cpu")) ReadCpu(table);
    ReadToolchainTables(file_, applies_to_, catalog_);
    ReadOfficialTables(file_, applies_to_, catalog_);
    for (const char* part : {"cudnn", "python", "gcc", "clang"}) {
      AddVersions(part, ReadVersions(file_, absl::StrCat(part, "_versions")));
    }
  }

  // A misspelt name would otherwise switch the file's rules off silently.
  void CheckProjectNames() const {
    if (!applies_to_.empty() && catalog_.FindProject(applies_to_) == nullptr) {
      file_.Reject("applies_to", "must be the name of a [[project]]");
    }
    for (const ConfigFile& table : project_tables_) {
      if (catalog_.FindProject(table.Text("name"))->releases.empty()) {
        table.Reject("name", "is of a project with no release; give it `like`, or a [[release]]");
      }
    }
  }

 private:
  ReleaseScope ReadScope(const ConfigFile& table) const { return {applies_to_, ReadRange(table, "tf")}; }

  void AddVersions(const std::string& part, const Texts& more) {
    Texts& versions = catalog_.versions[part];
    versions.insert(versions.end(), more.begin(), more.end());
    SortVersions(versions);
  }

  void ReadProject(const ConfigFile& table) {
    const Project* base = catalog_.FindProject(table.Text("like"));
    if (base == nullptr && table.Has("like")) table.Reject("like", "must be the name of an earlier project");
    Project project = base == nullptr ? Project() : *base;
    project.name = table.RequiredText("name");
    if (base == nullptr) project.family = project.name;
    project.package = table.Text("package", project.package);
    if (!IsValidName(project.package)) table.Reject("package", "must be a name that pip can install");
    project.module = table.Text("module", base == nullptr ? project.package : project.module);
    if (table.Has("other_packages")) project.other_packages = table.Texts("other_packages");
    project.git = table.Text("git");
    project.tree = table.Path("tree");
    if (project.git.empty() == project.tree.empty()) table.Reject("git", "or tree must be given, and not both");
    project.default_release = ReadVersion(table, "default_release", project.default_release);
    if (table.Has("least_isa")) project.min_isa = KnownCpuFeatures(table, "least_isa");
    project.keras = table.Boolean("keras", project.keras);
    project.shared_cuda = table.Boolean("shared_cuda", project.shared_cuda);
    v1::Needs& needs = project.needs;
    needs.set_memory_mb(table.Integer("memory_mb", base == nullptr ? 7000 : needs.memory_mb(), 1, kMaxMb));
    needs.set_disk_mb(table.Integer("disk_mb", base == nullptr ? 60000 : needs.disk_mb(), 1, kMaxMb));
    needs.set_memory_per_compile_mb(
        table.Integer("memory_per_compile_mb", base == nullptr ? 2000 : needs.memory_per_compile_mb(), 1, kMaxMb));
    needs.set_most_cores(
        static_cast<int>(table.Integer("most_cores", base == nullptr ? 64 : needs.most_cores(), 1, 100'000)));
    for (const std::string& host : table.Texts("hosts")) {
      if (!IsHostPattern(host)) table.Reject("hosts", "has " + Quoted(host) + "; write HOST or *.DOMAIN");
      needs.add_hosts(host);
    }
    std::erase_if(catalog_.projects, [&](const Project& earlier) { return earlier.name == project.name; });
    catalog_.projects.push_back(std::move(project));
    project_tables_.push_back(table);
  }

  static Release ReleaseFrom(const ConfigFile& table, Release release) {
    release.latest = RequiredVersion(table, "latest");
    if (absl::c_count(release.latest, '.') != 2) table.Reject("latest", "must have three parts, such as \"2.8.4\"");
    release.pythons = ReadVersions(table, "python", release.pythons);
    if (release.pythons.empty()) table.Reject("python", "is missing; list the versions that the release supports");
    if (table.Has("python") && !release.pythons.empty()) release.default_python = release.pythons.back();
    release.default_python = ReadVersion(table, "default_python", release.default_python);
    release.only_these_pythons = table.Boolean("only_these_pythons", release.only_these_pythons);
    release.numpy = table.Text("numpy", release.numpy);
    release.bazel = RequiredVersion(table, "bazel", release.bazel);
    if (table.Has("bazel")) release.oldest_bazel = release.newest_bazel = VersionPrefix(release.bazel, 1);
    release.oldest_bazel = ReadVersion(table, "oldest_bazel", release.oldest_bazel);
    release.newest_bazel = ReadVersion(table, "newest_bazel", release.newest_bazel);
    release.ask_checkout = table.Boolean("ask_checkout", release.ask_checkout && !table.Has("bazel"));
    release.compiler = OneOf(table, "compiler", release.compiler.empty() ? "gcc" : release.compiler, {"gcc", "clang"});
    release.compiler_version = RequiredVersion(table, "compiler_version", release.compiler_version);
    release.cuda = RequiredVersion(table, "cuda", release.cuda);
    release.cudnn = ReadVersion(table, "cudnn", release.cudnn);
    release.hermetic_cuda = ReadVersions(table, "hermetic_cuda", release.hermetic_cuda);
    release.hermetic_cudnn = ReadVersions(table, "hermetic_cudnn", release.hermetic_cudnn);
    return release;
  }

  void ReadRelease(const ConfigFile& table) {
    const std::string owner = applies_to_.empty() ? kDefaultProject : applies_to_;
    const auto project = absl::c_find_if(catalog_.projects, [&](const Project& known) { return known.name == owner; });
    const bool known = project != catalog_.projects.end();
    const Release* base = known && table.Has("like") ? project->FindRelease(table.Text("like")) : nullptr;
    if (!known) file_.Reject("applies_to", "must be the name of a [[project]]");
    if (base == nullptr && table.Has("like")) table.Reject("like", "must be an earlier series, such as \"2.21\"");
    Release release = ReleaseFrom(table, base == nullptr ? Release() : *base);
    if (!known) return;
    AddVersions("python", release.pythons);
    if (absl::c_count(release.bazel, '.') == 2) AddVersions("bazel", {release.bazel});
    const std::string series = VersionPrefix(release.latest, 2);
    std::erase_if(project->releases, [&](const Release& earlier) { return VersionMatches(earlier.latest, series); });
    const auto later =
        absl::c_find_if(project->releases, [&](const Release& r) { return VersionAtLeast(r.latest, series); });
    project->releases.insert(later, std::move(release));
  }

  Era ReadEra(const ConfigFile& table) const {
    Era era{.scope = ReadScope(table),
            .condition = ReadCondition(table, catalog_),
            .recipe = {},
            .pip_constraints = table.Texts("pip_constraints"),
            .pip_only_binary = table.Texts("pip_only_binary"),
            .pip_extra = table.Text("pip_extra"),
            .cuda_packages = table.Texts("cuda_packages"),
            .glibc_versions = ReadRange(table, "glibc").has_bounds() ? table.Text("glibc") : ""};
    era.recipe.set_wheel_target(table.Boolean("wheel_target", false));
    era.recipe.set_project_name_flag(table.Boolean("project_name_flag", false));
    era.recipe.set_named_caps(table.Boolean("named_caps", false));
    era.recipe.set_hermetic_python(table.Boolean("hermetic_python", false));
    era.recipe.set_hermetic_cuda(table.Boolean("hermetic_cuda", false));
    era.recipe.set_libcuda_stub(table.Boolean("libcuda_stub", false));
    for (const std::string& variable : table.Texts("environment")) {
      if (!absl::StrContains(variable, '=')) table.Reject("environment", "must be a list of \"NAME=VALUE\"");
      era.recipe.add_environment(variable);
    }
    for (const std::string& flag : table.Texts("bazel_flags")) era.recipe.add_bazel_flags(flag);
    for (const std::string& name : table.Texts("configs_if_defined")) era.recipe.add_configs_if_defined(name);
    for (const std::string& name : table.Texts("programs")) era.recipe.add_programs(name);
    for (const std::string& name : table.Texts("pip_requirements")) era.recipe.add_pip_requirements(name);
    return era;
  }

  void ReadConflict(const ConfigFile& table) {
    table.RequiredText("flag");
    catalog_.conflicts.push_back(
        {.scope = ReadScope(table),
         .condition = ReadCondition(table, catalog_),
         .flag = OneOf(table, "flag", "", {"tf", "cuda", "cudnn", "caps", "python", "compiler", "feature", "isa"}),
         .verdict = OneOf(table, "verdict", "refuse", {"refuse", "warn", "note"}),
         .patchable = table.Boolean("patchable", true),
         .why = table.RequiredText("why")});
  }

  void ReadFeature(const ConfigFile& table) {
    catalog_.features.push_back({.scope = ReadScope(table),
                                 .name = table.RequiredText("name"),
                                 .aliases = table.Texts("aliases"),
                                 .on_by_default = table.Boolean("default", false),
                                 .fixed = table.Boolean("fixed", false),
                                 .yields = table.Boolean("yields", false),
                                 .gpu = table.Boolean("gpu", false),
                                 .variable = table.Text("variable"),
                                 .written = table.Text("written"),
                                 .on_flags = table.Texts("on_flags"),
                                 .off_flags = table.Texts("off_flags"),
                                 .toolchain_part = OneOf(table, "toolchain_part", "", {"tensorrt", "mpi"})});
  }

  void ReadConfig(const ConfigFile& table) {
    const BazelConfig config{
        .scope = ReadScope(table), .feature = table.Text("feature"), .advice = table.Text("advice")};
    for (const std::string& name : table.Texts("names")) catalog_.configs.emplace(name, config);
  }

  void ReadToolkit(const ConfigFile& table) {
    const std::string version = RequiredVersion(table, "version");
    if (absl::c_count(version, '.') != 1) table.Reject("version", "must have two parts, such as \"12.5\"");
    Toolkit toolkit = catalog_.toolkits[version];  // What a [[cuda_runtime]] said of it still holds.
    toolkit.caps.clear();
    for (const std::string& text : table.Texts("caps")) toolkit.caps.push_back(ReadCapability(table, "caps", text));
    if (toolkit.caps.empty()) table.Reject("caps", "is missing; list what its nvcc compiles for");
    absl::c_sort(toolkit.caps);
    toolkit.newest_gcc = RequiredVersion(table, "newest_gcc");
    toolkit.newest_clang = RequiredVersion(table, "newest_clang");
    toolkit.driver = RequiredVersion(table, "driver");
    toolkit.oldest_driver = ReadVersion(table, "oldest_driver", toolkit.driver);
    catalog_.toolkits[version] = std::move(toolkit);
    AddVersions("cuda", {version});
  }

  void ReadCudaRuntime(const ConfigFile& table) {
    table.RequiredText("cuda");
    const VersionRange range = ReadRange(table, "cuda");
    const Texts libraries = table.Texts("libraries");
    const Texts packages = table.Texts("packages");
    const Texts cudnn_packages = ReadVersions(table, "cudnn_packages");
    for (auto& [version, toolkit] : catalog_.toolkits) {
      if (!range.Contains(version)) continue;
      if (table.Has("libraries")) toolkit.libraries = libraries;
      for (std::string& library : toolkit.libraries) absl::StrReplaceAll({{"{cuda}", version}}, &library);
      if (table.Has("packages")) toolkit.packages = packages;
      if (table.Has("cudnn_packages")) toolkit.cudnn_packages = cudnn_packages;
    }
  }

  void ReadGpu(const ConfigFile& table) {
    catalog_.gpus.push_back({.capability = ReadCapability(table, "capability", table.RequiredText("capability")),
                             .architecture = table.Text("architecture"),
                             .by_default = table.Boolean("default", false),
                             .names = table.Texts("names"),
                             .chips = table.Texts("chips")});
  }

  Texts KnownCpuFeatures(const ConfigFile& table, absl::string_view key) const {
    Texts names = table.Texts(key);
    for (const std::string& name : names) {
      if (!catalog_.cpu_features.contains(name))
        table.Reject(key, "names " + Quoted(name) + ", which is no earlier cpu_feature");
    }
    return names;
  }

  void ReadCpuFeature(const ConfigFile& table) {
    const std::string name = table.RequiredText("name");
    catalog_.cpu_features[name] = {.cpuinfo = table.Text("cpuinfo", name),
                                   .aliases = table.Texts("aliases"),
                                   .implies = KnownCpuFeatures(table, "implies"),
                                   .gcc = ReadVersion(table, "gcc"),
                                   .clang = ReadVersion(table, "clang")};
  }

  void ReadCpu(const ConfigFile& table) {
    Texts features = KnownCpuFeatures(table, "features");
    if (const auto base = catalog_.cpus.find(table.Text("like")); base != catalog_.cpus.end()) {
      features.insert(features.end(), base->second.begin(), base->second.end());
    } else if (table.Has("like")) {
      table.Reject("like", "must be the name of an earlier cpu");
    }
    for (const std::string& name : table.Texts("names")) catalog_.cpus[name] = features;
  }

  Catalog& catalog_;
  const ConfigFile file_;
  const std::string applies_to_;
  std::vector<ConfigFile> project_tables_;
};

void CheckVersion(const ConfigFile& table, absl::string_view key, const std::string& text) {
  static const RE2 kVersion(R"(\d{1,5}(\.\d{1,5}){0,3})");
  if (!text.empty() && !RE2::FullMatch(text, kVersion)) table.Reject(key, "must be a version, such as \"12.5\"");
}

}  // namespace

absl::StatusOr<Catalog> Catalog::Load(const std::vector<fs::path>& extra_files) {
  const fs::path directory = DataDirectory() / "catalog";
  std::vector<fs::path> paths;
  for (const fs::path& path : ListOrEmpty(directory)) {
    if (path.extension() == ".toml") paths.push_back(path);
  }
  if (paths.empty()) {
    return absl::InternalError("no catalog in " + directory.string() + "; keep bin/ and share/ side by side");
  }
  absl::c_sort(paths, [](const fs::path& a, const fs::path& b) { return a.stem() < b.stem(); });
  paths.insert(paths.end(), extra_files.begin(), extra_files.end());
  Catalog catalog;
  for (const fs::path& path : paths) {
    ASSIGN_OR_RETURN(const ConfigFile file, ConfigFile::Load(path));
    CatalogFileReader reader(catalog, file);
    reader.Read();
    reader.CheckProjectNames();
    RETURN_IF_ERROR(file.Finish());
  }
  AddDownloadableCudnns(catalog);
  return catalog;
}

std::string ReadVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback) {
  std::string text = table.Text(key, fallback);
  CheckVersion(table, key, text);
  return text;
}

std::string RequiredVersion(const ConfigFile& table, absl::string_view key, absl::string_view fallback) {
  return fallback.empty() && table.RequiredText(key).empty() ? "" : ReadVersion(table, key, fallback);
}

Texts ReadVersions(const ConfigFile& table, absl::string_view key, const Texts& fallback) {
  Texts versions = table.Has(key) ? table.Texts(key) : fallback;
  for (const std::string& version : versions) CheckVersion(table, key, version);
  SortVersions(versions);
  return versions;
}

VersionRange ReadRange(const ConfigFile& table, absl::string_view key) {
  const std::optional<VersionRange> range = VersionRange::Parse(table.Text(key));
  if (!range) table.Reject(key, "must be a range, such as \">=2.3,<2.10\"");
  return range.value_or(VersionRange());
}

}  // namespace wheelfarm
