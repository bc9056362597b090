#pragma once

#include "common/spec/identity.h"
#include "wheelfarm/v1/job.pb.h"

namespace wheelfarm {

// What a job does. The API spells this in several fields of a job; code asks KindOf instead of reading them.
enum class JobKind {
  // Compiles a wheel and verifies it.
  kBuild,
  // Runs a build as far as Bazel's analysis, and makes no wheel.
  kPreflight,
  // Verifies a wheel that was built elsewhere.
  kImport,
  // Runs the GPU check of the stored wheel `Job.gpu_check_of`, which may have been built or imported.
  kGpuCheck,
};

inline JobKind KindOf(const v1::Job& job) {
  if (!job.gpu_check_of().empty()) return JobKind::kGpuCheck;
  if (job.preflight()) return JobKind::kPreflight;
  return IsImport(job.spec()) ? JobKind::kImport : JobKind::kBuild;
}

// Returns whether a job of this kind adds a wheel to the store when it succeeds.
inline bool MakesWheel(JobKind kind) { return kind == JobKind::kBuild || kind == JobKind::kImport; }

}  // namespace wheelfarm
