// The commands that list: jobs, wheels and workers.

#include <absl/strings/ascii.h>

#include <iostream>

#include "cli/commands.h"
#include "cli/render.h"
#include "cli/request_reader.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

template <typename Request>
absl::StatusOr<Request> PagedRequest(const Options& options) {
  Request request;
  request.set_page_size(options.limit);
  request.set_page_token(PrintableLine(options.page_token));
  ASSIGN_OR_RETURN(*request.mutable_filter(), RequestReader().Read(options.spec));
  return request;
}

absl::Status RankWheels(const Options& options, const FarmAccess& farm, const v1::Request& filter) {
  if (options.all || !options.page_token.empty())
    return absl::InvalidArgumentError("--for ranks the published wheels on one page; leave out --all and --page");
  v1::RankWheelsRequest request;
  *request.mutable_filter() = filter;
  request.set_limit(options.limit);
  ASSIGN_OR_RETURN(v1::RankWheelsResponse response, farm.client().RankWheels(request));
  for (auto& entry : *response.mutable_entries()) farm.DropPassingLinks(*entry.mutable_wheel());
  PrintList(options, response, RankingText(response), /*empty=*/false, "");
  if (response.entries_size() == options.limit)
    std::cerr << "there may be more; raise --limit, or add a filter such as --tf\n";
  const bool one_runs = !response.entries().empty() && response.entries(0).fitness().runs();
  return one_runs ? absl::OkStatus() : absl::AbortedError("no wheel in the farm runs there");
}

}  // namespace

void PrintList(const Options& options, const google::protobuf::Message& response, const std::string& table, bool empty,
               const char* if_empty, const std::string& next_page_token) {
  if (options.json) {
    std::cout << Json(response);
  } else if (empty) {
    std::cerr << if_empty << '\n';
  } else {
    std::cout << table;
    if (!next_page_token.empty()) std::cerr << "there are more; add --page " << PrintableLine(next_page_token) << '\n';
  }
}

absl::Status RunJobs(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(auto request, PagedRequest<v1::ListJobsRequest>(options));
  request.set_user(PrintableLine(options.user));
  for (const std::string& name : options.states) {
    v1::Job::State state = v1::Job::STATE_UNSPECIFIED;
    if (!v1::Job::State_Parse(absl::AsciiStrToUpper(name), &state) || state == v1::Job::STATE_UNSPECIFIED) {
      return absl::InvalidArgumentError(
          Quoted(name) + " is not a state; give --state waiting, running, succeeded, failed or cancelled");
    }
    request.add_states(state);
  }
  ASSIGN_OR_RETURN(v1::ListJobsResponse response, farm.client().ListJobs(request));
  for (v1::Job& job : *response.mutable_jobs()) farm.DropPassingLinks(job);
  PrintList(options, response, JobsTable(response), response.jobs().empty(), "no jobs", response.next_page_token());
  return absl::OkStatus();
}

absl::Status RunWheels(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(auto request, PagedRequest<v1::ListWheelsRequest>(options));
  if (!request.filter().machines().empty()) return RankWheels(options, farm, request.filter());
  request.set_all(options.all);
  ASSIGN_OR_RETURN(v1::ListWheelsResponse response, farm.client().ListWheels(request));
  for (v1::Wheel& wheel : *response.mutable_wheels()) farm.DropPassingLinks(wheel);
  PrintList(options, response, WheelsTable(response), response.wheels().empty(), "no wheels",
            response.next_page_token());
  return absl::OkStatus();
}

absl::Status RunLayers(const Options& options, const FarmAccess& farm) {
  ASSIGN_OR_RETURN(const v1::ListLayersResponse response, farm.client().ListLayers());
  PrintList(options, response, LayersTable(response), response.layers().empty(), "no layers");
  return absl::OkStatus();
}

absl::Status RunWorkers(const Options& options, const FarmAccess& farm) {
  if (farm.private_farm() != nullptr) RETURN_IF_ERROR(farm.private_farm()->UseWorker());
  ASSIGN_OR_RETURN(const v1::ListWorkersResponse response, farm.client().ListWorkers());
  PrintList(options, response, WorkersTable(response), response.workers().empty(),
            "no worker is connected; start wheelfarm-worker");
  return absl::OkStatus();
}

}  // namespace wheelfarm
