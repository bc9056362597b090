// The farm's figures, for Prometheus.
#include <prometheus/text_serializer.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/probe.h"
#include "coordinator/db/build_records.h"
#include "coordinator/db/job_records.h"
#include "coordinator/db/wheel_records.h"
#include "coordinator/http/json_api.h"
#include "coordinator/scheduler/policy/feasibility.h"

namespace wheelfarm {
namespace {

class Metrics {
 public:
  // A name that ends with "_total" is a counter's. With a `label`, the keys of `values` are its values.
  void Add(const std::string& name, const char* help, const char* label, const std::map<std::string, int64_t>& values) {
    using prometheus::MetricType;
    prometheus::MetricFamily& family = families_.emplace_back(prometheus::MetricFamily{
        "wheelfarm_" + name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge});
    for (const auto& [key, value] : values) {
      prometheus::ClientMetric& metric = family.metric.emplace_back();
      if (label != nullptr) metric.label = {{label, key}};
      metric.counter.value = metric.gauge.value = static_cast<double>(value);
    }
  }

  void Add(const std::string& name, const char* help, int64_t value) { Add(name, help, nullptr, {{"", value}}); }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

absl::Status AddJobs(Database& database, Metrics& metrics) {
  std::map<std::string, int64_t> active;
  std::map<std::string, int64_t> ended;
  for (const auto state :
       {v1::Job::WAITING, v1::Job::RUNNING, v1::Job::SUCCEEDED, v1::Job::FAILED, v1::Job::CANCELLED}) {
    auto& counts = state == v1::Job::WAITING || state == v1::Job::RUNNING ? active : ended;
    ASSIGN_OR_RETURN(counts[FormatEnumName(v1::Job::State_Name(state))], CountJobs(database, state));
  }
  metrics.Add("jobs", "Jobs that have not ended.", "state", active);
  metrics.Add("jobs_ended_total", "Jobs that have ended.", "state", ended);
  ASSIGN_OR_RETURN(const absl::Time oldest, OldestWaitingJobTime(database));
  metrics.Add("oldest_waiting_job_seconds", "The age of the oldest waiting job; 0 if none waits.",
              oldest == absl::InfiniteFuture() ? 0 : absl::ToInt64Seconds(absl::Now() - oldest));
  return absl::OkStatus();
}

void AddWorkers(const QueueReader& queue, Metrics& metrics) {
  std::map<std::string, int64_t> workers = {{"busy", 0}, {"held", 0}, {"idle", 0}, {"offline", 0}};
  std::map<std::string, int64_t> cores = {{"busy", 0}, {"idle", 0}};
  for (const v1::Worker& worker : queue.Workers()) {
    ++workers[!worker.online() ? "offline" : worker.has_hold() ? "held" : worker.shares().empty() ? "idle" : "busy"];
    if (!worker.online()) continue;
    const int64_t busy = WorkerLoad::Of(worker).cores;
    cores["busy"] += busy;
    cores["idle"] += std::max<int64_t>(0, worker.machine().cores() - busy);
  }
  metrics.Add("workers", "Workers; a held one is drained or set aside.", "state", workers);
  metrics.Add("worker_cores", "The cores of the workers that are online.", "state", cores);
}

absl::Status AddBuilds(Database& database, const WheelRepository& repository, Metrics& metrics) {
  ASSIGN_OR_RETURN(const v1::History history, ReadHistory(database, absl::Now()));
  const v1::History::Totals& all = history.all_time();
  metrics.Add("builds_total", "Builds that made a wheel.", all.builds());
  metrics.Add("build_seconds_total", "The time that those builds took.", all.build_seconds());
  metrics.Add("actions_total", "Those builds' cacheable Bazel actions.", "result",
              {{"cached", all.actions_cached()}, {"run", all.actions_run()}});
  metrics.Add("saved_seconds_total", "An estimate of the build time that was saved.", "by",
              {{"cache", all.seconds_saved_by_cache()}, {"sharing", all.seconds_saved_by_sharing()}});
  ASSIGN_OR_RETURN(const std::vector<WheelCount> counts, repository.CountOnIndex({}));
  int64_t wheels = 0;
  for (const WheelCount& count : counts) wheels += count.wheels;
  metrics.Add("wheels", "Wheels on an index.", wheels);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HttpResponse> MetricsApi::Get(const WebCall& /*call*/) const {
  Metrics metrics;
  metrics.Add("build_info", "The coordinator's version.", "version", {{WHEELFARM_VERSION, 1}});
  RETURN_IF_ERROR(AddJobs(database, metrics));
  AddWorkers(queue, metrics);
  RETURN_IF_ERROR(AddBuilds(database, wheels, metrics));
  const EntryStore::Usage usage = cache.usage();
  metrics.Add("cache_bytes", "The size of the Bazel cache.", usage.bytes);
  metrics.Add("cache_entries", "Results and files in the Bazel cache.", usage.entries);
  metrics.Add("disk_free_bytes", "Free space on the disk of the coordinator's store.",
              FreeDiskMb(blobs.scratch()) << 20);
  HttpResponse response = HttpResponse::Bytes(metrics.Text());
  response.headers["Content-Type"] = "text/plain; version=0.0.4; charset=utf-8";
  return response;
}

}  // namespace wheelfarm
