// The dashboard's pages, and the handlers of its forms. What each struct refers to must outlive it.
#pragma once

#include "coordinator/api/queries.h"
#include "coordinator/auth/upload_quota.h"
#include "coordinator/dashboard/templates.h"
#include "coordinator/http/router.h"
#include "coordinator/submit/submitter.h"
#include "coordinator/wheelhouse/coverage.h"

namespace wheelfarm {

// Renders what all pages share.
struct PageFrame {
  // Renders the template of that name inside the frame.
  absl::StatusOr<HttpResponse> Show(const WebCall& call, const std::string& name, const std::string& title,
                                    View view) const;
  // Renders the error page, or the sign-in page if the error is UNAUTHENTICATED.
  HttpResponse ShowError(const WebCall& call, const absl::Status& status) const;

  const DashboardFiles& files;
  Site site;
  const Tokens& tokens;
};

// Redirects to `path`, which is relative to the dashboard's root. All links are relative, so they work behind a proxy.
HttpResponse GoTo(const WebCall& call, const std::string& path);

struct SignInPages {
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> SignIn(const WebCall& call) const;
  absl::StatusOr<HttpResponse> SignOut(const WebCall& call) const;

  PageFrame frame;
  const Tokens& tokens;
  Sessions& sessions;
};

struct ListPages {
  absl::StatusOr<HttpResponse> Overview(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Jobs(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Workers(const WebCall& call) const;

  PageFrame frame;
  const Catalog& catalog;
  const JobQueries& jobs;
  const QueueReader& queue;
  Database& database;
  bool has_slurm = false;
};

struct JobPages {
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Cancel(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Retry(const WebCall& call) const;
  absl::StatusOr<HttpResponse> ChangeSharing(const WebCall& call) const;

  PageFrame frame;
  const Catalog& catalog;
  const JobQueries& jobs;
  const WheelRepository& wheels;
  const Submitter& submitter;
  Scheduler& scheduler;
  Database& database;
};

struct WheelPages {
  absl::StatusOr<HttpResponse> List(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Yank(const WebCall& call) const;

  PageFrame frame;
  const FarmPlanner& planner;
  const JobQueries& jobs;
  const WheelRepository& wheels;
};

struct MachinePages {
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> AddMachine(const WebCall& call) const;
  absl::StatusOr<HttpResponse> RemoveMachine(const WebCall& call) const;
  absl::StatusOr<HttpResponse> AddOrder(const WebCall& call) const;
  absl::StatusOr<HttpResponse> RemoveOrder(const WebCall& call) const;

  PageFrame frame;
  const Catalog& catalog;
  LabRegistry& lab;
  const CoverageTable& coverage;
};

struct BatchPages {
  absl::StatusOr<HttpResponse> List(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Submit(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Retry(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Cancel(const WebCall& call) const;

  PageFrame frame;
  const FarmPlanner& planner;
  const Submitter& submitter;
  Database& database;
};

// Shows an administrator what the disk holds, and who downloaded which wheel.
struct UsagePage {
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;

  PageFrame frame;
  const Catalog& catalog;
  const WheelRepository& wheels;
  const StoreMaintenance& maintenance;
  const BazelCache& cache;
};

struct RequestPages {
  absl::StatusOr<HttpResponse> Show(const WebCall& call) const;
  absl::StatusOr<HttpResponse> Submit(const WebCall& call) const;

  PageFrame frame;
  const FarmPlanner& planner;
  const Submitter& submitter;
  const SourcePolicy& source_policy;
  UploadQuota& uploads;
  const BlobStore& blobs;
  Database& database;
};

}  // namespace wheelfarm
