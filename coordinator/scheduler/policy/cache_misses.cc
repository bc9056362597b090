#include "coordinator/scheduler/policy/cache_misses.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <array>

#include "common/base/text.h"
#include "common/recipe/plan.h"
#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

// The ways in which two specs can differ. Those that recompile the most come first.
constexpr std::array kSpecAspects = {"release", "CUDA", "compiler", "Bazel flags", "CPU features", "feature switches",
                                     "configs", "GPUs", "Python",   "source",      "patches"};
// Of two such arrays, the lesser is the nearer pair of specs.
using SpecDifferences = std::array<bool, kSpecAspects.size()>;

SpecDifferences DifferencesBetween(const v1::Spec& a, const v1::Spec& b) {
  const bool release = a.package() != b.package() || a.version() != b.version();
  const bool cuda = a.cuda() != b.cuda() || a.cudnn() != b.cudnn() || a.nccl() != b.nccl();
  // Each release has its own tag, which is not worth a mention besides the release.
  const bool source = (a.source().tree_sha256() != b.source().tree_sha256() ||
                       ShortKey("", a.source().git()) != ShortKey("", b.source().git())) &&
                      (!release || a.source().git().tag().empty());
  return {release,
          cuda,
          a.compiler() != b.compiler(),
          !absl::c_equal(a.bazel_flags(), b.bazel_flags()),
          !absl::c_equal(a.isa(), b.isa()),
          !absl::c_equal(a.features(), b.features()),
          !absl::c_equal(a.configs(), b.configs()),
          !absl::c_equal(a.caps(), b.caps()),
          a.python() != b.python(),
          source,
          !absl::c_equal(a.patches(), b.patches())};
}

std::string DescribeNearestBuild(const v1::Spec& spec, const EarlierBuild& nearest) {
  const SpecDifferences differences = DifferencesBetween(spec, nearest.spec);
  std::vector<std::string> aspects;
  for (std::size_t index = 0; index < differences.size(); ++index) {
    if (differences[index]) aspects.emplace_back(kSpecAspects[index]);
  }
  return absl::StrCat(
      "the nearest earlier build with this toolchain, job ", nearest.job_id, ", differs in ",
      aspects.empty() ? "details such as the catalog's recipe or fixes" : "its " + JoinWithAnd(aspects));
}

// Returns null if no build that everyone may see wrote where this one reads.
const EarlierBuild* NearestPublicBuild(const v1::Job& job, const std::string& fingerprint,
                                       const std::vector<EarlierBuild>& earlier) {
  const std::vector<std::string> readable = CacheNamespaces(job, fingerprint);
  const EarlierBuild* nearest = nullptr;
  SpecDifferences least{};
  for (const EarlierBuild& build : earlier) {
    // A shared job can be made private again, so sharing does not count.
    if (HasUploadedCode(build.spec)) continue;
    v1::Job other;
    *other.mutable_spec() = build.spec;
    if (!absl::c_linear_search(readable, CacheNamespaces(other, build.toolchain_fingerprint).front())) continue;
    const SpecDifferences differences = DifferencesBetween(job.spec(), build.spec);
    if (nearest != nullptr && differences >= least) continue;
    nearest = &build;
    least = differences;
  }
  return nearest;
}

}  // namespace

std::string ExplainCacheMisses(const v1::Job& job, const v1::Progress& progress,
                               const std::vector<EarlierBuild>& earlier) {
  const v1::Spec& spec = job.spec();
  // Such a Bazel does not count its actions either.
  if (!MakeBuildPlan(spec, ResolvedToolchain::Unknown(spec)).cached)
    return absl::StrCat("Bazel ", spec.bazel(), " is too old for the shared cache");
  if (progress.actions_run() <= 0) return "";

  const std::string& fingerprint = job.attempts().rbegin()->toolchain_fingerprint();
  const auto has_spec = [&](const EarlierBuild& build) { return build.spec_id == job.spec_id(); };
  const auto has_toolchain = [&](const EarlierBuild& build) { return build.toolchain_fingerprint == fingerprint; };
  for (const EarlierBuild& build : earlier) {
    if (!has_spec(build) || !has_toolchain(build)) continue;
    return absl::StrCat("job ", build.job_id,
                        " built the same spec with this toolchain, so the results were evicted, purged or out of "
                        "reach, or cannot be cached");
  }
  if (const EarlierBuild* nearest = NearestPublicBuild(job, fingerprint, earlier))
    return DescribeNearestBuild(spec, *nearest);
  if (const auto same = absl::c_find_if(earlier, has_spec); same != earlier.end())
    return absl::StrCat("job ", same->job_id, " built the same spec, but its toolchain had another fingerprint");
  if (earlier.empty()) return "no build with this toolchain had succeeded before this one started";
  if (!spec.pip().empty()) return "a build with --pip shares results only with builds that have the same requirements";
  if (HasUploadedCode(spec)) return "the uploaded code or the settings differ from those of this user's earlier builds";
  return "no recent public build with this toolchain shares its results with this one";
}

}  // namespace wheelfarm
