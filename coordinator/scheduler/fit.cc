#include "coordinator/scheduler/fit.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <vector>

#include "common/diagnosis/explain.h"
#include "common/spec/identity.h"
#include "common/spec/version.h"

namespace wheelfarm {
namespace {

using Phrases = std::vector<std::string>;

Phrases MachineObstacles(const v1::Job& job, const v1::Worker& worker) {
  const v1::Machine& machine = worker.machine();
  Phrases obstacles;
  Phrases missing;  // A build runs its own output, so the builder's CPU needs every feature.
  absl::c_copy_if(job.spec().isa(), std::back_inserter(missing),
                  [&](const std::string& feature) { return !absl::c_linear_search(machine.cpu_features(), feature); });
  if (!missing.empty()) obstacles.push_back("the CPU lacks " + absl::StrJoin(missing, ", "));
  if (machine.memory_mb() < job.needs().memory_mb()) {
    obstacles.push_back(
        absl::StrCat("memory is ", machine.memory_mb(), " MB of the ", job.needs().memory_mb(), " needed"));
  }
  // A busy worker's disk holds a build that will be gone by the time it takes another.
  if (worker.job_id() == 0 && machine.free_disk_mb() < job.needs().disk_mb()) {
    obstacles.push_back(
        absl::StrCat("free disk is ", machine.free_disk_mb(), " MB of the ", job.needs().disk_mb(), " needed"));
  }
  for (const v1::Attempt& attempt : job.attempts()) {
    if (attempt.worker_name() == worker.name() && attempt.diagnosis().retry() == kRetryElsewhere) {
      obstacles.push_back(
          absl::StrCat("attempt ", attempt.number(), " failed there (", attempt.diagnosis().cause(), ")"));
    }
  }
  return obstacles;
}

class GapFinder {
 public:
  // `wanted` is a prefix, or empty for any version.
  void Require(absl::string_view part, const std::string& has, const std::string& wanted) {
    if (VersionMatches(has, wanted)) return;
    gaps.push_back(has.empty() ? absl::StrCat("no ", part, wanted.empty() ? "" : " ", wanted)
                               : absl::StrCat(part, " ", has, " instead of ", wanted));
  }

  void Limit(absl::string_view part, const std::string& has, const std::string& range) {
    if (range.empty() || VersionRange::Parse(range).value_or(VersionRange()).Contains(has)) return;
    gaps.push_back(
        absl::StrCat(part, " ", has.empty() ? "of an unknown version" : has, " where this build needs ", range));
  }

  Phrases gaps;
};

Phrases ToolchainGaps(const v1::Job& job, const v1::Toolchain& toolchain) {
  const v1::Spec& spec = job.spec();
  const v1::Recipe& recipe = spec.recipe();
  GapFinder finder;
  finder.Require("Python", toolchain.python(), spec.python());
  if (IsImport(spec)) return finder.gaps;
  finder.Require("Bazel", toolchain.bazel(), spec.bazel());
  if (VersionMatches(toolchain.bazel(), spec.bazel()))
    finder.Limit("Bazel", toolchain.bazel(), job.needs().bazel_versions());
  const std::string& compiler = spec.compiler() == "clang" ? toolchain.clang() : toolchain.gcc();
  finder.Require(spec.compiler(), compiler, spec.compiler_version());
  if (!compiler.empty()) finder.Limit(spec.compiler(), compiler, job.needs().compiler_versions());
  finder.Limit("glibc", toolchain.glibc(), job.needs().glibc_versions());
  if (!spec.glibc().empty()) finder.Limit("glibc", toolchain.glibc(), "<=" + spec.glibc());
  if (!spec.cuda().empty() && recipe.hermetic_cuda_version().empty())
    finder.Require("CUDA", toolchain.cuda(), spec.cuda());
  if (!spec.cudnn().empty() && recipe.hermetic_cudnn_version().empty())
    finder.Require("cuDNN", toolchain.cudnn(), spec.cudnn());
  if (!spec.nccl().empty()) finder.Require("NCCL", toolchain.nccl(), spec.nccl());
  if (absl::c_linear_search(recipe.toolchain_parts(), "tensorrt")) finder.Require("TensorRT", toolchain.tensorrt(), "");
  if (absl::c_linear_search(recipe.toolchain_parts(), "mpi")) finder.Require("MPI", toolchain.mpi(), "");
  return finder.gaps;
}

}  // namespace

Fit FitOf(const v1::Job& job, const v1::Worker& worker) {
  const std::string& wanted = job.spec().toolchain();
  const v1::Toolchain* nearest = nullptr;
  Phrases fewest_gaps;
  for (const v1::Toolchain& toolchain : worker.toolchains()) {
    if (!wanted.empty() && toolchain.name() != wanted) continue;
    Phrases gaps = ToolchainGaps(job, toolchain);
    if (nearest != nullptr && gaps.size() >= fewest_gaps.size()) continue;
    nearest = &toolchain;
    fewest_gaps = std::move(gaps);
  }
  Phrases obstacles = MachineObstacles(job, worker);
  if (nearest == nullptr) {
    obstacles.push_back(wanted.empty() ? "there is no toolchain"
                                       : absl::StrCat("no toolchain is named '", wanted, "'"));
  } else if (!fewest_gaps.empty()) {
    obstacles.push_back(absl::StrCat("toolchain '", nearest->name(), "' has ", absl::StrJoin(fewest_gaps, ", ")));
  }
  if (obstacles.empty()) return {.toolchain = nearest};
  return {.obstacle = absl::StrJoin(obstacles, " and ")};
}

}  // namespace wheelfarm
