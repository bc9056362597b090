// The handlers of the routes for programs, which docs/api.md lists. What each struct refers to must outlive it.
#pragma once

#include "coordinator/api/queries.h"
#include "coordinator/api/token_service.h"
#include "coordinator/cache/bazel_cache.h"
#include "coordinator/events/job_events.h"
#include "coordinator/http/router.h"
#include "coordinator/storage/log_store.h"
#include "coordinator/submit/farm_planner.h"
#include "coordinator/wheelhouse/coverage.h"

namespace wheelfarm {

struct JobApi {
  absl::StatusOr<HttpResponse> Plan(const WebCall& call) const;
  absl::StatusOr<HttpResponse> List(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Get(const WebCall& call) const;
  absl::StatusOr<HttpResponse> GetBatch(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Batches(const WebCall& call) const;
  absl::StatusOr<HttpResponse> History(const WebCall& call) const;

  const FarmPlanner& planner;
  const JobQueries& jobs;
  Database& database;
};

struct WheelApi {
  absl::StatusOr<HttpResponse> List(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Rank(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Get(const WebCall& call) const;
  absl::StatusOr<HttpResponse> File(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Provenance(const WebCall& call) const;

  const FarmPlanner& planner;
  const WheelRepository& wheels;
};

struct LabApi {
  absl::StatusOr<HttpResponse> Machines(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Orders(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Coverage(const WebCall& call) const;

  const Catalog& catalog;
  const LabRegistry& lab;
  const CoverageTable& coverage;
};

struct UsageApi {
  absl::StatusOr<HttpResponse> Downloads(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Disk(const WebCall& call) const;

  const Catalog& catalog;
  const WheelRepository& wheels;
  const StoreMaintenance& maintenance;
  const BazelCache& cache;
};

struct AdministrationApi {
  absl::StatusOr<HttpResponse> Workers(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Layers(const WebCall& call) const;
  absl::StatusOr<HttpResponse> TokenList(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Audit(const WebCall& call) const;

  const Catalog& catalog;
  const QueueReader& queue;
  LayerStore& layers;
  const TokenService& tokens;
  Database& database;
};

// Serves pieces of a log, and searches it, so that no browser has to load a whole one.
struct LogApi {
  absl::StatusOr<HttpResponse> Read(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Search(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Line(const WebCall& call) const;

  const QueueReader& queue;
  LogStore& logs;
  Database& database;
};

// Streams the changes of jobs as server-sent events.
struct EventApi {
  absl::StatusOr<HttpResponse> Stream(const WebCall& call) const;

  const JobEvents& events;
};

// Serves the farm's figures to Prometheus.
struct MetricsApi {
  absl::StatusOr<HttpResponse> Get(const WebCall& call) const;

  const QueueReader& queue;
  const WheelRepository& wheels;
  const BazelCache& cache;
  const BlobStore& blobs;
  Database& database;
};

}  // namespace wheelfarm
