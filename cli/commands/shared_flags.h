// The arguments and flags that several commands have. Each Add function binds them to a variable, which must outlive
// the parsing of the command line.
#pragma once

#include <CLI/App.hpp>
#include <absl/status/statusor.h>

#include <string>

#include "cli/workflow/delivery.h"
#include "common/base/text.h"
#include "common/matrix/request_args.h"

namespace wheelfarm {

// Adds a required positional argument.
void AddPositional(CLI::App& app, const char* name, std::string& value, const char* help);

// Adds one request flag. A flag with several values takes them as separate words, as in `--isa AVX2 FMA`, unless the
// command has a positional argument that such a word could be meant for. So add the positional arguments first.
void AddRequestFlag(CLI::App& app, const RequestFlag& flag, RequestArgs& args);

void AddSampleFlag(CLI::App& app, RequestArgs& args);

// These add all the request flags, or only those that can filter a listing.
void AddRequestFlags(CLI::App& app, RequestArgs& args);
void AddFilterFlags(CLI::App& app, RequestArgs& args);

// Adds --for to a command that checks wheels against machines.
void AddMachineFlag(CLI::App& app, RequestArgs& args, const char* help);

void AddPriorityFlag(CLI::App& app, std::string& priority);
void AddDownloadFlags(CLI::App& app, DownloadOptions& download);

struct PagingFlags {
  // Returns a List request for the chosen page.
  template <typename Request>
  Request MakeRequest() const {
    Request request;
    request.set_page_size(limit);
    request.set_page_token(PrintableLine(page_token));
    return request;
  }

  int limit = 50;
  std::string page_token;
};

void AddPagingFlags(CLI::App& app, PagingFlags& paging);

// Parses a JOB argument, such as "12", "#12" or "job-12".
absl::StatusOr<int64_t> ParseJobArgument(const std::string& text);

}  // namespace wheelfarm
