#include "common/resolver/nearest.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <functional>
#include <set>

#include "common/resolver/constraints.h"
#include "common/resolver/search.h"
#include "common/resolver/supply.h"

namespace wheelfarm {
namespace {

// These are the costs of dropping each preference. Changing the release costs one more for each series of distance.
constexpr int kGpuCost = 10000;
constexpr int kCapabilityCost = 300;
constexpr int kGlibcCost = 200;
constexpr int kSourceCost = 100;
constexpr int kReleaseCost = 70;
constexpr int kPythonCost = 50;
constexpr int kCudaCost = 30;
constexpr int kCpuFeaturesCost = 20;
constexpr int kToolCost = 10;

// One thing that the request asks for, which can be applied to another request or dropped at a cost.
struct Preference {
  const char* flag;
  int cost;
  std::function<void(ParsedRequest&)> apply;
};

// Returns the request without any of its preferences, which every release can build.
ParsedRequest WithoutPreferences(ParsedRequest request, const Release& release) {
  request.cuda = request.cudnn = request.nccl = request.bazel = request.compiler = request.compiler_version = "";
  request.glibc.clear();
  request.python = release.default_python;
  request.wants_gpu = false;
  request.caps.clear();
  if (request.isa) request.isa->clear();
  request.configs.clear();
  request.features.clear();
  return request;
}

void AddGpuPreferences(const ParsedRequest& requested, const Catalog& catalog, std::vector<Preference>& preferences) {
  preferences.push_back({"gpu", kGpuCost, [](ParsedRequest& r) {
                           r.cuda = std::nullopt;
                           r.wants_gpu = true;
                         }});
  const auto with_gpu = [&](const char* flag, int cost, auto apply) {
    preferences.push_back({flag, cost, [apply](ParsedRequest& r) {
                             if (r.wants_gpu) apply(r);
                           }});
  };
  for (const Capability capability : requested.caps) {
    // A capability that no GPU has is a typo, and so is cheap to drop.
    with_gpu("caps", catalog.HasGpuWith(capability.number) ? kCapabilityCost : kToolCost,
             [capability](ParsedRequest& r) { AddCapability(r.caps, capability); });
  }
  if (requested.cuda) with_gpu("cuda", kCudaCost, [&](ParsedRequest& r) { r.cuda = requested.cuda; });
  if (!requested.cudnn.empty()) with_gpu("cudnn", kToolCost, [&](ParsedRequest& r) { r.cudnn = requested.cudnn; });
  if (!requested.nccl.empty())
    with_gpu("nccl", kToolCost, [&](ParsedRequest& r) {
      r.nccl = requested.nccl;
      r.features["nccl"] = true;
    });
}

// Features that the same compilers and machines have are applied or dropped together, which saves most of the search.
void AddIsaPreferences(const ParsedRequest& requested, const Catalog& catalog, std::vector<Preference>& preferences) {
  std::map<std::tuple<std::string, std::string, bool>, std::vector<std::string>> groups;
  for (const std::string& name : requested.isa.value_or(std::vector<std::string>())) {
    const CpuFeature& feature = catalog.cpu_features.at(name);
    groups[{feature.gcc, feature.clang, requested.targets.name_by_lacking_feature.contains(name)}].push_back(name);
  }
  for (const auto& group : groups) {
    preferences.push_back(
        {"isa", kCpuFeaturesCost, [features = catalog.WithImpliedFeatures(group.second)](ParsedRequest& r) {
           std::vector<std::string> both;
           absl::c_set_union(*r.isa, features, std::back_inserter(both));
           r.isa = std::move(both);
         }});
  }
}

// Returns the request's preferences, the costliest first.
std::vector<Preference> PreferencesOf(const ParsedRequest& requested, const Catalog& catalog) {
  std::vector<Preference> preferences;
  if (requested.wants_gpu) AddGpuPreferences(requested, catalog, preferences);
  if (!requested.python.empty() || !requested.targets.pythons.empty()) {
    preferences.push_back({"python", kPythonCost, [&](ParsedRequest& r) { r.python = requested.python; }});
  }
  if (!requested.glibc.empty())
    preferences.push_back({"glibc", kGlibcCost, [&](ParsedRequest& r) { r.glibc = requested.glibc; }});
  AddIsaPreferences(requested, catalog, preferences);
  for (const auto& feature : requested.features) {
    if (feature.first == "nccl" && !requested.nccl.empty()) continue;
    preferences.push_back({"feature", kToolCost, [&feature](ParsedRequest& r) { r.features.insert(feature); }});
  }
  for (const std::string& name : requested.configs) {
    preferences.push_back({"config", kToolCost, [&name](ParsedRequest& r) { r.configs.push_back(name); }});
  }
  if (!requested.bazel.empty())
    preferences.push_back({"bazel", kToolCost, [&](ParsedRequest& r) { r.bazel = requested.bazel; }});
  if (!requested.compiler.empty()) {
    preferences.push_back({"compiler", kToolCost, [&](ParsedRequest& r) { r.compiler = requested.compiler; }});
    preferences.push_back({"compiler", kToolCost, [&](ParsedRequest& r) {
                             r.compiler = requested.compiler;
                             r.compiler_version = requested.compiler_version;
                           }});
  }
  absl::c_stable_sort(preferences, [](const Preference& a, const Preference& b) { return a.cost > b.cost; });
  return preferences;
}

// A request that works, and the cost of the preferences that were dropped to make it work.
struct Relaxation {
  const Release* release = nullptr;
  std::string version;
  ParsedRequest request;
  int cost = 0;
  std::set<std::string> changed_flags;
};

// A conflict in a site's own catalog may forbid the release's default Python.
void ReplaceForbiddenPython(const ReleaseRules& rules, ParsedRequest& request) {
  for (const std::string& python : NearestFirst(rules.release.pythons, rules.release.default_python)) {
    request.python = python;
    if (IsSatisfiable(rules, request)) return;
  }
}

// Applies each preference with which the request still works. Stops once the cost reaches `max_cost`.
void ApplyPreferences(const ReleaseRules& rules, const std::vector<Preference>& preferences, int max_cost,
                      Relaxation& relaxation) {
  if (!IsSatisfiable(rules, relaxation.request)) relaxation.cost = max_cost;
  for (const Preference& preference : preferences) {
    if (relaxation.cost >= max_cost) return;
    ParsedRequest trial = relaxation.request;
    preference.apply(trial);
    if (IsSatisfiable(rules, trial)) {
      relaxation.request = std::move(trial);
    } else {
      relaxation.cost += preference.cost;
      relaxation.changed_flags.insert(preference.flag);
    }
  }
}

// Replaces each version that was dropped with the nearest one that works.
void MoveToNearestVersions(const ReleaseRules& rules, const ParsedRequest& requested, Relaxation& relaxation) {
  ParsedRequest& request = relaxation.request;
  const auto take_first_working = [&](std::string& slot, const std::vector<std::string>& known,
                                      const std::string& wanted) {
    const std::string fallback = slot;
    for (const std::string& version : NearestFirst(known, wanted)) {
      slot = version;
      if (IsSatisfiable(rules, request)) return;
    }
    slot = fallback;
  };
  if (relaxation.changed_flags.contains("glibc"))
    take_first_working(request.glibc, DefaultGlibcs(rules), requested.glibc);
  if (relaxation.changed_flags.contains("python")) {
    take_first_working(request.python, rules.release.pythons,
                       requested.python.empty() ? requested.targets.pythons.back() : requested.python);
  }
  if (relaxation.changed_flags.contains("compiler") && request.compiler == requested.compiler) {
    take_first_working(request.compiler_version, rules.catalog.versions.at(requested.compiler),
                       requested.compiler_version);
  }
}

void RewriteLists(const Relaxation& relaxation, const ParsedRequest& requested, const Choices& choices,
                  v1::Request& original) {
  const ParsedRequest& request = relaxation.request;
  const auto changed = [&](const char* flag) { return relaxation.changed_flags.contains(flag); };
  if (changed("caps")) {
    original.set_caps(absl::StrJoin(choices.caps, ",", [](std::string* out, const Capability& capability) {
      absl::StrAppend(out, capability.Dotted(), capability.ptx ? "+PTX" : "");
    }));
  }
  if (changed("isa")) original.set_isa(choices.isa.empty() ? "none" : absl::StrJoin(choices.isa, ","));
  if (!changed("feature") && !changed("config") && !changed("gpu")) return;
  // Features, configs and Bazel flags can each be written as one of the others, so all three are rewritten.
  original.clear_feature();
  if (requested.nccl.empty()) original.clear_nccl();
  for (const auto& [name, on] : request.features) original.add_feature(name + (on ? "=on" : "=off"));
  original.mutable_config()->Assign(request.configs.begin(), request.configs.end());
  original.mutable_bazel_flag()->Assign(request.bazel_flags.begin(), request.bazel_flags.end());
}

v1::Request Rewritten(v1::Request original, const ParsedRequest& requested, const ReleaseRules& rules,
                      const Relaxation& relaxation) {
  const ParsedRequest& request = relaxation.request;
  const Choices choices = FindBestChoices(rules, request);
  const auto changed = [&](const char* flag) { return relaxation.changed_flags.contains(flag); };
  if (changed("tf")) {
    original.set_tf(relaxation.version);
    original.clear_ref();
    original.clear_patch();
    if (!requested.source.url.empty() || !requested.source.tree_sha256.empty()) original.clear_source();
    original.clear_tree_sha256();
  }
  if (changed("python")) original.set_python(choices.python);
  if (changed("glibc")) original.set_glibc(request.glibc);
  if (changed("bazel")) original.set_bazel(choices.bazel);
  if (changed("compiler"))
    original.set_compiler(choices.compiler + (request.compiler_version.empty() ? "" : "-" + request.compiler_version));
  if (changed("cudnn")) original.set_cudnn(VersionPrefix(choices.cudnn, 1));
  if (changed("nccl")) original.clear_nccl();
  // The toolkit is worth showing wherever it may have moved, and it keeps the build a CUDA one.
  if (!choices.cuda.empty() && (changed("cuda") || !requested.cuda)) original.set_cuda(choices.cuda);
  RewriteLists(relaxation, requested, choices, original);
  if (changed("gpu")) {
    original.set_cuda("none");
    original.clear_caps();
    original.clear_cudnn();
    original.clear_nccl();
  }
  return original;
}

// Removes the machines that no wheel can be built for: those of another platform, and those older than every root.
v1::Request WithoutForeignMachines(v1::Request original, const Catalog& catalog, const Project& project) {
  std::vector<std::string> glibcs;
  for (const Release& release : project.releases) {
    if (original.toolchain().empty() && !original.machines().empty())
      absl::c_copy(DefaultGlibcs(ReleaseRules(catalog, project, release, release.latest)), std::back_inserter(glibcs));
  }
  SortVersions(glibcs);
  auto& machines = *original.mutable_machines();
  const auto is_foreign = [&](const v1::Machine& machine) {
    v1::Request alone;
    *alone.add_machines() = machine;
    const TargetMachines targets = ParseRequest(alone, catalog).value_or(ParsedRequest()).targets;
    return !targets.foreign_name.empty() || (!glibcs.empty() && !VersionAtLeast(targets.oldest_glibc, glibcs.front()));
  };
  machines.erase(std::remove_if(machines.begin(), machines.end(), is_foreign), machines.end());
  return original;
}

}  // namespace

std::optional<v1::Request> NearestRequest(const v1::Request& original, const Catalog& catalog, const Project& project,
                                          const std::string& version, const FarmInventory& inventory) {
  const v1::Request supported = WithoutForeignMachines(original, catalog, project);
  const ParsedRequest requested = ParseRequest(supported, catalog).value_or(ParsedRequest());
  const auto& releases = project.releases;
  const auto own =
      absl::c_find_if(releases, [&](const Release& r) { return VersionAtLeast(r.latest, VersionPrefix(version, 2)); });
  std::vector<const Release*> nearest_first;
  nearest_first.reserve(releases.size() + 1);
  for (const Release& release : releases) nearest_first.push_back(&release);
  const auto distance = [&](const Release* release) {
    return static_cast<int>(std::abs(release - releases.data() - (own - releases.begin())));
  };
  absl::c_stable_sort(nearest_first, [&](const Release* a, const Release* b) {
    return std::pair(distance(a), b) < std::pair(distance(b), a);
  });
  const Release* requested_release = ReleaseFor(project, requested, version);
  if (requested_release != nullptr) nearest_first.insert(nearest_first.begin(), requested_release);

  const std::vector<Preference> preferences = PreferencesOf(requested, catalog);
  Relaxation best{.cost = std::numeric_limits<int>::max()};
  for (const Release* const& release : nearest_first) {
    const bool same = requested_release != nullptr && &release == nearest_first.data();
    Relaxation next{.release = release,
                    .version = same ? version : release->latest,
                    .request = WithoutPreferences(requested, *release)};
    if (!same) {
      next.cost = kReleaseCost + distance(release) + (requested.source.IsCustom() ? kSourceCost : 0);
      next.changed_flags = {"tf"};
      next.request.source = {};
    }
    if (next.cost >= best.cost) break;
    const ReleaseRules rules(catalog, project, *release, next.version, &inventory);
    if (!requested.python.empty()) ReplaceForbiddenPython(rules, next.request);
    ApplyPreferences(rules, preferences, best.cost, next);
    if (next.cost < best.cost) best = std::move(next);
  }
  if (best.release == nullptr) return std::nullopt;
  const ReleaseRules rules(catalog, project, *best.release, best.version, &inventory);
  MoveToNearestVersions(rules, requested, best);
  return Rewritten(supported, requested, rules, best);
}

}  // namespace wheelfarm
