#include "coordinator/scheduler/policy/placement.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>

#include "common/spec/resources.h"
#include "common/spec/toolchain_parts.h"
#include "coordinator/scheduler/policy/feasibility.h"
#include "coordinator/scheduler/policy/wait_reason.h"
#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

v1::Job JobFor(const std::string& request) {
  const JobTemplate job_template = JobTemplateFor(request);
  static int64_t last_id = 100;
  v1::Job job;
  job.set_id(++last_id);
  job.set_spec_id(std::to_string(last_id));
  *job.mutable_spec() = job_template.spec;
  *job.mutable_needs() = job_template.needs;
  return job;
}

// A farm at one moment.
struct Scene {
  Scene(const std::vector<v1::Job>& waiting, std::vector<v1::Worker> all, LayerInventory layers = {})
      : workers(std::move(all)), inventory(std::move(layers)) {
    for (const v1::Job& job : waiting) jobs.Put({job}, view.now);
    for (const v1::Worker& worker : workers) index.Add(worker, ClassOf(worker));
  }

  const std::vector<v1::Worker> workers;
  const LayerInventory inventory;
  const Policy policy{.retry = absl::ZeroDuration()};
  JobTable jobs{policy};
  WorkerIndex index;
  FeasibilityCache feasibility{inventory};
  const DurationEstimator durations{};
  const SchedulerView view{policy, jobs, index, feasibility, durations, absl::UnixEpoch()};
};

// For each job, its worker's name or "".
std::vector<std::string> Place(const std::vector<v1::Job>& jobs, const std::vector<v1::Worker>& workers,
                               const LayerInventory& inventory = {}) {
  const Scene scene(jobs, workers, inventory);
  std::map<int64_t, std::string> name_by_job;
  for (const Placement& placed : PlaceJobs(scene.view)) name_by_job[placed.job->id()] = placed.worker->name();
  std::vector<std::string> names;
  absl::c_transform(jobs, std::back_inserter(names), [&](const v1::Job& job) { return name_by_job[job.id()]; });
  return names;
}

WaitReason ExplainWait(const v1::Job& job, const std::vector<v1::Worker>& workers, const LayerInventory& inventory) {
  Scene scene({job}, workers, inventory);
  return ExplainWait(*scene.jobs.Find(job.id()), scene.view);
}

std::optional<std::string> WhyNoToolchain(const v1::Job& job, const std::vector<v1::Worker>& workers) {
  Scene scene({job}, workers);
  return WhyNoToolchain(*scene.jobs.Find(job.id()), scene.view);
}

TEST(PlacementTest, AWorkerGetsOnlyWhatItCanBuildAndTheJobSaysWhy) {
  const struct {
    const char* request;
    const char* worker;
    const char* reason;
  } cases[] = {
      {"--sample --isa ssse3", "", "the CPU lacks ssse3"},
      {"--sample", "machine { memory_mb: 1499 }", "memory is 1499 MB of the 1500 needed"},
      {"--sample", "machine { free_disk_mb: 10 }", "free disk is 10 MB"},
      {"--sample --python 3.10", "", "Python 3.11.2 instead of 3.10"},
      {"--sample --bazel 4.2.1", "", "Bazel 4.2.3 instead of 4.2.1"},
      {"--sample --compiler clang", "", "has no clang"},
      {"--sample --caps 8.6 --cuda 12.9", "", "CUDA 13.0 instead of 12.9"},
      {"--tf 2.8 --caps 8.6 --toolchain host", "",
       ",<=10 (turn on download_toolchains, or put it in a worker's parts folder as gcc-7), CUDA 13.0 instead of"},
      {"--tf 2.8", "origins: 'download'",
       "'manylinux2014' has no root (install skopeo and umoci, or ask for --toolchain host)"},
      {"--sample --python 3.6", "origins: 'download'",
       "instead of 3.6 (install micromamba, or put it in a worker's parts folder as python-3.6)"},
      {"--sample --glibc 2.31", "", "glibc 2.36 where this build needs <=2.31"},
      {"--tf 1.15 --toolchain host", "", "glibc 2.36 where this build needs <2.30"},
      {"--sample --nccl 2.2 --feature tensorrt", "",
       "no NCCL 2.2 (put it in a worker's parts folder as nccl-2.2), no TensorRT"},
      {"--sample --toolchain old", "", "no toolchain is named 'old'"},
  };
  for (const auto& c : cases) {
    const v1::Worker worker = SampleWorker("a", c.worker);
    EXPECT_THAT(Place({JobFor(c.request)}, {worker}), ElementsAre("")) << c.reason;
    const WaitReason wait = ExplainWait(JobFor(c.request), {worker}, {});
    EXPECT_THAT(wait.reason, HasSubstr(c.reason));
    EXPECT_TRUE(wait.blocked);
  }
}

TEST(PlacementTest, AJobThatCannotRunHoldsUpNoOther) {
  EXPECT_THAT(Place({JobFor("--sample --isa avx"), JobFor("--sample"), JobFor("--sample --isa sse3")},
                    {SampleWorker("a", "machine { cores: 4 }")}),
              ElementsAre("", "a", ""));
}

TEST(PlacementTest, ACudaJobPrefersAGpuThatRunsItAndNeverWaitsForOne) {
  const v1::Worker large = SampleWorker("large", "machine { cores: 64 }");
  const v1::Worker older = SampleWorker("older", "machine { gpus { capability: '8.0' } }");
  const v1::Worker hopper = SampleWorker("hopper", "machine { gpus { capability: '9.0' } }");
  v1::Worker ada = SampleWorker("ada", "machine { gpus { capability: '8.9' } }");
  const v1::Job job = JobFor("--sample --caps 8.6");
  EXPECT_THAT(Place({job}, {large, older, hopper, ada}), ElementsAre("ada"));
  ada.add_shares()->set_cores(8);
  EXPECT_THAT(Place({job}, {older, hopper, ada, large}), ElementsAre("large"));
}

TEST(PlacementTest, ACpuJobLeavesTheGpuWorkerFree) {
  EXPECT_THAT(Place({JobFor("--sample")}, {SampleWorker("gpu", "machine { cores: 64 gpus {} }"), SampleWorker("cpu")}),
              ElementsAre("cpu"));
}

TEST(PlacementTest, ARetryPrefersAnotherWorker) {
  v1::Job job = JobFor("--sample");
  *job.add_attempts() = Proto<v1::Attempt>("worker_name: 'a' state: WORKER_FAULT");
  EXPECT_THAT(Place({job}, {SampleWorker("a", "machine { cores: 64 }"), SampleWorker("b")}), ElementsAre("b"));
  EXPECT_THAT(Place({job}, {SampleWorker("a")}), ElementsAre("a"));
}

TEST(PlacementTest, ABuildThatDownloadsCudaNeedsNoToolkit) {
  const v1::Worker worker =
      SampleWorker("a", "toolchains { name: 'new' python: '3.12.1' bazel: '6.5.0' clang: '18.1.8' }");
  EXPECT_THAT(Place({JobFor("--tf 2.19 --caps 8.6")}, {worker}), ElementsAre("a"));
}

TEST(PlacementTest, AWorkerTakesJobsUntilItsCoresMemoryOrDiskAreSpokenFor) {
  const std::vector<v1::Job> jobs = {JobFor("--sample"), JobFor("--sample"), JobFor("--sample"), JobFor("--sample")};
  const auto placed = [&](const std::string& worker) {
    return absl::c_count(Place(jobs, {SampleWorker("a", worker)}), "a");
  };
  EXPECT_EQ(placed("machine { cores: 8 }"), 2);
  EXPECT_EQ(placed("machine { cores: 9 }"), 2) << "one core is under half of the four that it could use";
  EXPECT_EQ(placed("machine { cores: 10 }"), 3);
  EXPECT_EQ(placed("cores_per_job: 2"), 4);
  EXPECT_EQ(placed("cores_per_job: 1 machine { memory_mb: 4499 }"), 2);
  EXPECT_EQ(placed("cores_per_job: 1 machine { free_disk_mb: 3999 }"), 3);
}

TEST(PlacementTest, BazelsJobsAreSizedByMemoryAsWellAsCores) {
  const v1::Job job = JobFor("--tf 2.19");
  const auto compiles = [&](const std::string& machine) {
    return MaxParallelCompiles(*AvailableShare(job, SampleWorker("a", machine), {}), job.needs());
  };
  EXPECT_EQ(compiles("machine { cores: 32 memory_mb: 16000 }"), 5);
  EXPECT_EQ(compiles("machine { cores: 32 memory_mb: 256000 }"), 32);
  EXPECT_EQ(compiles("machine { cores: 256 memory_mb: 1000000 }"), 64);
}

constexpr const char* kBare = "origins: ['download', 'image', 'conda']";

LayerInventory StockFor(const v1::Job& job) {
  LayerInventory inventory;
  const ToolchainMatch match = MatchToolchain(job, SampleWorker("a", kBare), {});
  for (const v1::Layer& layer : match.supply->layers())
    inventory.stored[layer.key()].set_sha256(Sha256Hex(layer.part()));
  return inventory;
}

TEST(PlacementTest, OneJobPreparesALayerWhileTheOthersThatNeedItWait) {
  const std::vector<v1::Job> jobs = {JobFor("--tf 2.19"), JobFor("--tf 2.19 --isa sse3"), JobFor("--sample")};
  const std::vector<v1::Worker> workers = {SampleWorker("a", kBare), SampleWorker("b", kBare)};
  EXPECT_THAT(Place(jobs, workers), ElementsAre("a", "", "b"));
  EXPECT_THAT(Place(jobs, workers, StockFor(jobs[0])), ElementsAre("a", "b", ""));
  const LayerInventory inventory{.preparing = {{FindLayer(jobs[0].needs().supply(), "bazel")->key(), 7}}};
  EXPECT_EQ(ExplainWait(jobs[1], workers, inventory).reason, "job 7 is preparing Bazel 6.5.0");
}

TEST(PlacementTest, AWorkerThatCanPrepareNothingUsesWhatTheFarmHas) {
  const v1::Job job = JobFor("--tf 2.19");
  const v1::Worker worker = SampleWorker("a");
  EXPECT_THAT(WhyNoToolchain(job, {worker}).value_or(""), HasSubstr("turn on download_toolchains"));
  EXPECT_THAT(Place({job}, {worker}, StockFor(job)), ElementsAre("a"));
}

TEST(PlacementTest, TheHostBuildsTensorFlowOnlyWhereItsRootCannotBeHad) {
  const auto root_on = [](const std::string& flags, const std::string& name, const std::string& origins) {
    const auto worker = Proto<v1::Worker>(absl::StrCat(
        origins, " toolchains { name: '", name, "' python: '3.11.2' bazel: '4.2.1' gcc: '12.2.0' glibc: '2.36' }"));
    return MatchToolchain(JobFor(flags), worker, {}).supply.value_or(v1::Supply()).root().name();
  };
  EXPECT_EQ(root_on("--tf 2.8 --patch p --python 3.11", "host", kBare), "manylinux2014");
  EXPECT_EQ(root_on("--tf 2.8 --patch p --python 3.11", "host", "origins: 'download'"), "host");
  EXPECT_EQ(root_on("--tf 2.8 --patch p --python 3.11 --toolchain host", "host", kBare), "host");
  EXPECT_EQ(root_on("--tf 2.8 --patch p --python 3.11", "ours", kBare), "ours");
  EXPECT_EQ(root_on("--sample", "host", kBare), "host");
}

TEST(PlacementTest, AWarmWorkerIsPreferredUnlessAnotherIsTwiceAsLarge) {
  const v1::Job job = JobFor("--tf 2.19");
  const auto warm_with = [](const std::vector<std::string>& parts) {
    v1::Worker worker = SampleWorker(absl::StrJoin(parts, "+"), kBare);
    for (const std::string& part : parts) worker.add_warm(Sha256Hex(part).substr(0, 12));
    return worker;
  };
  std::vector<v1::Worker> workers = {SampleWorker("cold", "machine { cores: 12 }"), warm_with({"root"}),
                                     warm_with({"root", "source"})};
  EXPECT_THAT(Place({job}, workers, StockFor(job)), ElementsAre("root+source"));
  workers.push_back(SampleWorker("large", "machine { cores: 16 memory_mb: 64000 }"));
  EXPECT_THAT(Place({job}, workers, StockFor(job)), ElementsAre("large"));
}

TEST(PlacementTest, AnAdministratorsFolderBeatsADownloadAndServesOnlyItsOwnCuda) {
  const v1::Job job = JobFor("--tf 1.8 --cuda 9.2 --cudnn 7.1.4 --caps 5.0 --python 3.5");
  const auto with = [](const std::string& cuda) {
    return SampleWorker(
        cuda, kBare + absl::StrCat(" folder { key: 'k' part: 'cudnn' version: '7.1' origins { folder: 'f' } cuda: '",
                                   cuda, "' }"));
  };
  EXPECT_THAT(Place({job}, {with("9.0"), with("9.2")}), ElementsAre("9.2"));
  EXPECT_EQ(FindLayer(*MatchToolchain(job, with("9.2"), {}).supply, "cudnn")->key(), "k");
  EXPECT_TRUE(FindLayer(*MatchToolchain(job, with("9.0"), {}).supply, "cudnn")->origins(0).has_download());
}

TEST(PlacementTest, AWithdrawnEntryGivesWayToADownloadAndOneOnTooSmallAWorkerIsNoHope) {
  const v1::Job job = JobFor("--sample --python 3.9");
  LayerInventory inventory{
      .stored = {{"k", Proto<v1::StoredLayer>("key: 'k' part: 'python' version: '3.9.1' from_folder: true")}},
      .offered = {"k"}};
  const auto key_on = [&](const v1::Worker& worker) {
    return MatchToolchain(job, worker, inventory).supply->layers(0).key();
  };
  EXPECT_EQ(key_on(SampleWorker("a", kBare)), "k");
  inventory.offered.clear();
  EXPECT_NE(key_on(SampleWorker("a", kBare)), "k");
  EXPECT_EQ(key_on(SampleWorker("offline")), "k");

  const v1::Worker small = SampleWorker(
      "small", "machine { memory_mb: 100 } folder { part: 'python' version: '3.9' origins { folder: 'f' } }");
  const v1::Worker large = SampleWorker("large");
  EXPECT_FALSE(WhyNoToolchain(job, {small}));
  EXPECT_TRUE(WhyNoToolchain(job, {small, large}));
}

TEST(PlacementTest, JobsOfOneKindFitTheSameWorkers) {
  const std::vector<v1::Worker> workers = {SampleWorker("a"), SampleWorker("b", kBare),
                                           SampleWorker("c", "machine { cpu_features: 'ssse3' }")};
  std::map<EquivalenceClass, std::string> feasibility_by_class;
  int repeats = 0;
  for (const char* base : {"--sample", "--sample --isa ssse3", "--sample --python 3.9", "--tf 2.15", "--tf 2.19"}) {
    for (const char* more :
         {"", "--caps 7.5", "--caps 8.0,8.6", "--caps 8.6 --feature tensorrt", "--config mkl", "--pip six",
          "--feature xla=off", "--patch a", "--patch b", "--toolchain-patch a --caps 8.6", "--bazel-flag=--copt=-g"}) {
      const std::string flags = absl::StrCat(base, " ", more);
      if (const auto plan = ResolveFlags(flags); !plan.ok() || plan->verdict() == kRefuse) continue;
      const v1::Job job = JobFor(flags);
      std::string feasibility;
      for (const v1::Worker& worker : workers) {
        const ToolchainMatch match = MatchToolchain(job, worker, {});
        absl::StrAppend(&feasibility, absl::StrJoin(UnmetRequirements(job, worker), ""), match.obstacle,
                        match.supply.value_or(v1::Supply()).DebugString());
      }
      const auto [known, is_new] = feasibility_by_class.emplace(ClassOf(job), feasibility);
      repeats += is_new ? 0 : 1;
      EXPECT_EQ(feasibility, known->second) << flags;
    }
  }
  EXPECT_GE(repeats, 15);
}

TEST(PlacementTest, TheReasonStaysShortOnALargeFarm) {
  const std::vector<v1::Worker> workers(1000, SampleWorker("w", "shares { cores: 8 }"));
  const WaitReason wait = ExplainWait(JobFor("--sample"), workers, {});
  EXPECT_EQ(wait.reason, "every worker that can take it is busy (w, w, w, and 997 more)");
  EXPECT_FALSE(wait.blocked);
}

}  // namespace
}  // namespace wheelfarm
