#include "coordinator/scheduler/placement.h"

#include "tests/unit/support.h"

namespace wheelfarm {
namespace {

v1::Job JobFor(const std::string& request) {
  const Order order = OrderFor(request);
  v1::Job job;
  *job.mutable_spec() = order.spec;
  *job.mutable_needs() = order.needs;
  return job;
}

template <typename Item>
std::vector<const Item*> Pointers(const std::vector<Item>& items) {
  std::vector<const Item*> pointers;
  pointers.reserve(items.size());
  for (const Item& item : items) pointers.push_back(&item);
  return pointers;
}

// For each job, its worker's name or "".
std::vector<std::string> Place(const std::vector<v1::Job>& jobs, const std::vector<v1::Worker>& workers) {
  std::vector<std::string> names(jobs.size());
  for (const Placement& placed : PlaceJobs(Pointers(jobs), Pointers(workers)))
    names[placed.job - jobs.data()] = placed.worker->name();
  return names;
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
      {"--tf 2.8 --caps 8.6", "", "gcc 12.2.0 where this build needs >=5,<=10, CUDA 13.0 instead of 11.2, no cuDNN 8"},
      {"--sample --glibc 2.31", "", "glibc 2.36 where this build needs <=2.31"},
      {"--tf 1.15", "", "glibc 2.36 where this build needs <2.30"},
      {"--sample --nccl 2.2 --feature tensorrt", "", "no NCCL 2.2, no TensorRT"},
      {"--sample --toolchain old", "", "no toolchain is named 'old'"},
  };
  for (const auto& c : cases) {
    const v1::Worker worker = SampleWorker("a", c.worker);
    EXPECT_THAT(Place({JobFor(c.request)}, {worker}), ElementsAre("")) << c.reason;
    const Wait wait = ExplainWait(JobFor(c.request), {&worker});
    EXPECT_THAT(wait.reason, HasSubstr(c.reason));
    EXPECT_TRUE(wait.blocked);
  }
}

TEST(PlacementTest, AJobThatCannotRunHoldsUpNoOther) {
  EXPECT_THAT(
      Place({JobFor("--sample --isa avx"), JobFor("--sample"), JobFor("--sample --isa sse3")}, {SampleWorker("a")}),
      ElementsAre("", "a", ""));
}

TEST(PlacementTest, ACudaJobPrefersAGpuThatRunsItAndNeverWaitsForOne) {
  const v1::Worker large = SampleWorker("large", "machine { cores: 64 }");
  const v1::Worker older = SampleWorker("older", "machine { gpus { capability: '8.0' } }");
  const v1::Worker hopper = SampleWorker("hopper", "machine { gpus { capability: '9.0' } }");
  v1::Worker ada = SampleWorker("ada", "machine { gpus { capability: '8.9' } }");
  const v1::Job job = JobFor("--sample --caps 8.6");
  EXPECT_THAT(Place({job}, {large, older, hopper, ada}), ElementsAre("ada"));
  ada.set_job_id(7);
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

TEST(PlacementTest, TheReasonStaysShortOnALargeFarm) {
  const std::vector<v1::Worker> workers(1000, SampleWorker("w", "job_id: 1"));
  const Wait wait = ExplainWait(JobFor("--sample"), Pointers(workers));
  EXPECT_EQ(wait.reason, "every worker that can take it is busy (w, w, w, and 997 more)");
  EXPECT_FALSE(wait.blocked);
}

}  // namespace
}  // namespace wheelfarm
