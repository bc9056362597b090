#include "coordinator/scheduler/scoring.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>

#include <bit>

#include "common/spec/identity.h"
#include "common/spec/matching_gpus.h"
#include "common/spec/share.h"

namespace wheelfarm {
namespace {

// How many of the spec's capabilities have a GPU on the machine that runs them.
int64_t MatchingCaps(const v1::Spec& spec, const v1::Machine& machine) {
  return absl::c_count_if(spec.caps(), [&](const std::string& name) {
    return absl::c_any_of(machine.gpus(), [&](const v1::Gpu& gpu) { return RunsMachineCode(gpu, name); });
  });
}

// How much would have to be done before the job's own work starts.
struct SetupCost {
  int from_folder = 0;
  int to_prepare = 0;
  int to_download = 0;
};

SetupCost ColdnessOf(const v1::Job& job, const Candidate& candidate, const LayerInventory& inventory) {
  const auto is_cold = [&](const std::string& sha256) {
    return absl::c_none_of(candidate.worker->warm(),
                           [&](const std::string& start) { return absl::StartsWith(sha256, start); });
  };
  SetupCost coldness{.to_download = static_cast<int>(absl::c_count_if(StoredInputs(job.spec()), is_cold))};
  for (const Feasibility::Layer& layer : candidate.fit->layers) {
    if (const auto stored = inventory.stored.find(layer.key); stored != inventory.stored.end()) {
      coldness.to_download += is_cold(stored->second.sha256()) ? 1 : 0;
    } else {
      ++(layer.from_folder ? coldness.from_folder : coldness.to_prepare);
    }
  }
  return coldness;
}

bool HasFailed(const v1::Worker& worker, const v1::Job& job) {
  return absl::c_any_of(job.attempts(), [&](const v1::Attempt& attempt) {
    return attempt.worker_name() == worker.name() && attempt.state() != v1::Attempt::HANDED_BACK;
  });
}

}  // namespace

WorkerScore ScoreWorker(const v1::Job& job, const Candidate& candidate, const LayerInventory& inventory) {
  const v1::Machine& machine = candidate.worker->machine();
  const SetupCost coldness = ColdnessOf(job, candidate, inventory);
  const auto compiles = static_cast<unsigned>(CompilesWithin(candidate.share, job.needs()));
  // What an administrator supplies may be all that a lab can reach. A worker without GPUs keeps the others free for the
  // jobs that can use them. Twice the compiles save more time than a warm start does.
  return std::tuple(!HasFailed(*candidate.worker, job), coldness.from_folder, MatchingCaps(job.spec(), machine),
                    machine.gpus().empty(), std::bit_width(compiles), -coldness.to_prepare, -coldness.to_download,
                    compiles, machine.cores());
}

}  // namespace wheelfarm
