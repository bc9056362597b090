#include "common/resolver/nearest.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <functional>
#include <set>

#include "common/resolver/complete.h"
#include "common/resolver/constraints.h"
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
struct Constraint {
  const char* flag;
  int cost;
  std::function<void(ParsedRequest&)> grant;
};

// Returns the request without any of its preferences, which every release can build.
ParsedRequest Stripped(ParsedRequest request, const Release& release) {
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

void AddGpuWishes(const ParsedRequest& asked, const Catalog& catalog, std::vector<Constraint>& wishes) {
  wishes.push_back({"gpu", kGpuCost, [](ParsedRequest& r) {
                      r.cuda = std::nullopt;
                      r.wants_gpu = true;
                    }});
  const auto with_gpu = [&](const char* flag, int cost, auto grant) {
    wishes.push_back({flag, cost, [grant](ParsedRequest& r) {
                        if (r.wants_gpu) grant(r);
                      }});
  };
  for (const Capability capability : asked.caps) {
    // A capability that no GPU has is a typo, and so is cheap to drop.
    with_gpu("caps", catalog.HasGpuWith(capability.number) ? kCapabilityCost : kToolCost,
             [capability](ParsedRequest& r) { AddCapability(r.caps, capability); });
  }
  if (asked.cuda) with_gpu("cuda", kCudaCost, [&](ParsedRequest& r) { r.cuda = asked.cuda; });
  if (!asked.cudnn.empty()) with_gpu("cudnn", kToolCost, [&](ParsedRequest& r) { r.cudnn = asked.cudnn; });
  if (!asked.nccl.empty())
    with_gpu("nccl", kToolCost, [&](ParsedRequest& r) {
      r.nccl = asked.nccl;
      r.features["nccl"] = true;
    });
}

// Features that the same compilers and machines have are applied or dropped together, which saves most of the search.
void AddIsaWishes(const ParsedRequest& asked, const Catalog& catalog, std::vector<Constraint>& wishes) {
  std::map<std::tuple<std::string, std::string, bool>, std::vector<std::string>> groups;
  for (const std::string& name : asked.isa.value_or(std::vector<std::string>())) {
    const CpuFeature& feature = catalog.cpu_features.at(name);
    groups[{feature.gcc, feature.clang, asked.targets.name_by_lacking_feature.contains(name)}].push_back(name);
  }
  for (const auto& group : groups) {
    wishes.push_back(
        {"isa", kCpuFeaturesCost, [features = catalog.WithImpliedFeatures(group.second)](ParsedRequest& r) {
           std::vector<std::string> both;
           absl::c_set_union(*r.isa, features, std::back_inserter(both));
           r.isa = std::move(both);
         }});
  }
}

// Returns the request's preferences, the costliest first.
std::vector<Constraint> WishesOf(const ParsedRequest& asked, const Catalog& catalog) {
  std::vector<Constraint> wishes;
  if (asked.wants_gpu) AddGpuWishes(asked, catalog, wishes);
  if (!asked.python.empty() || !asked.targets.pythons.empty()) {
    wishes.push_back({"python", kPythonCost, [&](ParsedRequest& r) { r.python = asked.python; }});
  }
  if (!asked.glibc.empty()) wishes.push_back({"glibc", kGlibcCost, [&](ParsedRequest& r) { r.glibc = asked.glibc; }});
  AddIsaWishes(asked, catalog, wishes);
  for (const auto& feature : asked.features) {
    if (feature.first == "nccl" && !asked.nccl.empty()) continue;
    wishes.push_back({"feature", kToolCost, [&feature](ParsedRequest& r) { r.features.insert(feature); }});
  }
  for (const std::string& name : asked.configs) {
    wishes.push_back({"config", kToolCost, [&name](ParsedRequest& r) { r.configs.push_back(name); }});
  }
  if (!asked.bazel.empty()) wishes.push_back({"bazel", kToolCost, [&](ParsedRequest& r) { r.bazel = asked.bazel; }});
  if (!asked.compiler.empty()) {
    wishes.push_back({"compiler", kToolCost, [&](ParsedRequest& r) { r.compiler = asked.compiler; }});
    wishes.push_back({"compiler", kToolCost, [&](ParsedRequest& r) {
                        r.compiler = asked.compiler;
                        r.compiler_version = asked.compiler_version;
                      }});
  }
  absl::c_stable_sort(wishes, [](const Constraint& a, const Constraint& b) { return a.cost > b.cost; });
  return wishes;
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
    if (CanWork(rules, request)) return;
  }
}

// Applies each preference with which the request still works. Stops once the cost reaches `max_cost`.
void Negotiate(const ReleaseRules& rules, const std::vector<Constraint>& wishes, int max_cost, Relaxation& compromise) {
  if (!CanWork(rules, compromise.request)) compromise.cost = max_cost;
  for (const Constraint& wish : wishes) {
    if (compromise.cost >= max_cost) return;
    ParsedRequest bolder = compromise.request;
    wish.grant(bolder);
    if (CanWork(rules, bolder)) {
      compromise.request = std::move(bolder);
    } else {
      compromise.cost += wish.cost;
      compromise.changed_flags.insert(wish.flag);
    }
  }
}

// Replaces each version that was dropped with the nearest one that works.
void ComeCloser(const ReleaseRules& rules, const ParsedRequest& asked, Relaxation& compromise) {
  ParsedRequest& request = compromise.request;
  const auto take_first_working = [&](std::string& slot, const std::vector<std::string>& known,
                                      const std::string& wanted) {
    const std::string fallback = slot;
    for (const std::string& version : NearestFirst(known, wanted)) {
      slot = version;
      if (CanWork(rules, request)) return;
    }
    slot = fallback;
  };
  if (compromise.changed_flags.contains("glibc")) take_first_working(request.glibc, DefaultGlibcs(rules), asked.glibc);
  if (compromise.changed_flags.contains("python")) {
    take_first_working(request.python, rules.release.pythons,
                       asked.python.empty() ? asked.targets.pythons.back() : asked.python);
  }
  if (compromise.changed_flags.contains("compiler") && request.compiler == asked.compiler) {
    take_first_working(request.compiler_version, rules.catalog.versions.at(asked.compiler), asked.compiler_version);
  }
}

void RewriteLists(const Relaxation& compromise, const ParsedRequest& asked, const Choices& choices,
                  v1::Request& typed) {
  const ParsedRequest& request = compromise.request;
  const auto changed = [&](const char* flag) { return compromise.changed_flags.contains(flag); };
  if (changed("caps")) {
    typed.set_caps(absl::StrJoin(choices.caps, ",", [](std::string* out, const Capability& capability) {
      absl::StrAppend(out, capability.Dotted(), capability.ptx ? "+PTX" : "");
    }));
  }
  if (changed("isa")) typed.set_isa(choices.isa.empty() ? "none" : absl::StrJoin(choices.isa, ","));
  if (!changed("feature") && !changed("config") && !changed("gpu")) return;
  // Features, configs and Bazel flags can each be written as one of the others, so all three are rewritten.
  typed.clear_feature();
  if (asked.nccl.empty()) typed.clear_nccl();
  for (const auto& [name, on] : request.features) typed.add_feature(name + (on ? "=on" : "=off"));
  typed.mutable_config()->Assign(request.configs.begin(), request.configs.end());
  typed.mutable_bazel_flag()->Assign(request.bazel_flags.begin(), request.bazel_flags.end());
}

v1::Request Rewritten(v1::Request typed, const ParsedRequest& asked, const ReleaseRules& rules,
                      const Relaxation& compromise) {
  const ParsedRequest& request = compromise.request;
  const Choices choices = Complete(rules, request);
  const auto changed = [&](const char* flag) { return compromise.changed_flags.contains(flag); };
  if (changed("tf")) {
    typed.set_tf(compromise.version);
    typed.clear_ref();
    typed.clear_patch();
    if (!asked.source.url.empty() || !asked.source.tree_sha256.empty()) typed.clear_source();
    typed.clear_tree_sha256();
  }
  if (changed("python")) typed.set_python(choices.python);
  if (changed("glibc")) typed.set_glibc(request.glibc);
  if (changed("bazel")) typed.set_bazel(choices.bazel);
  if (changed("compiler"))
    typed.set_compiler(choices.compiler + (request.compiler_version.empty() ? "" : "-" + request.compiler_version));
  if (changed("cudnn")) typed.set_cudnn(VersionPrefix(choices.cudnn, 1));
  if (changed("nccl")) typed.clear_nccl();
  // The toolkit is worth showing wherever it may have moved, and it keeps the build a CUDA one.
  if (!choices.cuda.empty() && (changed("cuda") || !asked.cuda)) typed.set_cuda(choices.cuda);
  RewriteLists(compromise, asked, choices, typed);
  if (changed("gpu")) {
    typed.set_cuda("none");
    typed.clear_caps();
    typed.clear_cudnn();
    typed.clear_nccl();
  }
  return typed;
}

// Removes the machines that no wheel can be built for: those of another platform, and those older than every root.
v1::Request WithoutForeignMachines(v1::Request typed, const Catalog& catalog, const Project& project) {
  std::vector<std::string> glibcs;
  for (const Release& release : project.releases) {
    if (typed.toolchain().empty() && !typed.machines().empty())
      absl::c_copy(DefaultGlibcs(ReleaseRules(catalog, project, release, release.latest)), std::back_inserter(glibcs));
  }
  SortVersions(glibcs);
  auto& machines = *typed.mutable_machines();
  const auto is_foreign = [&](const v1::Machine& machine) {
    v1::Request alone;
    *alone.add_machines() = machine;
    const Targets targets = ParseRequest(alone, catalog).value_or(ParsedRequest()).targets;
    return !targets.foreign_name.empty() || (!glibcs.empty() && !VersionAtLeast(targets.oldest_glibc, glibcs.front()));
  };
  machines.erase(std::remove_if(machines.begin(), machines.end(), is_foreign), machines.end());
  return typed;
}

}  // namespace

std::optional<v1::Request> NearestRequest(const v1::Request& typed, const Catalog& catalog, const Project& project,
                                          const std::string& version, const FarmInventory& inventory) {
  const v1::Request at_home = WithoutForeignMachines(typed, catalog, project);
  const ParsedRequest asked = ParseRequest(at_home, catalog).value_or(ParsedRequest());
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
  const Release* asked_release = ReleaseFor(project, asked, version);
  if (asked_release != nullptr) nearest_first.insert(nearest_first.begin(), asked_release);

  const std::vector<Constraint> wishes = WishesOf(asked, catalog);
  Relaxation best{.cost = std::numeric_limits<int>::max()};
  for (const Release* const& release : nearest_first) {
    const bool same = asked_release != nullptr && &release == nearest_first.data();
    Relaxation next{
        .release = release, .version = same ? version : release->latest, .request = Stripped(asked, *release)};
    if (!same) {
      next.cost = kReleaseCost + distance(release) + (asked.source.IsCustom() ? kSourceCost : 0);
      next.changed_flags = {"tf"};
      next.request.source = {};
    }
    if (next.cost >= best.cost) break;
    const ReleaseRules rules(catalog, project, *release, next.version, &inventory);
    if (!asked.python.empty()) ReplaceForbiddenPython(rules, next.request);
    Negotiate(rules, wishes, best.cost, next);
    if (next.cost < best.cost) best = std::move(next);
  }
  if (best.release == nullptr) return std::nullopt;
  const ReleaseRules rules(catalog, project, *best.release, best.version, &inventory);
  ComeCloser(rules, asked, best);
  return Rewritten(at_home, asked, rules, best);
}

}  // namespace wheelfarm
