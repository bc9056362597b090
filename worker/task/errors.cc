#include "worker/task/errors.h"

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <array>

#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr absl::string_view kBuildFailurePayload = "wheelfarm/build-failure";
// These are in the order of FailureCause::Kind.
constexpr std::array kCauseNames = {
    "out-of-memory",       "process-limit",       "limit-exceeded",     "layer-unavailable",
    "checksum-mismatch",   "server-fault",        "fingerprint-failed", "killed",
    "illegal-instruction", "wrong-configuration", "check-failed",       "check-not-run"};
static_assert(kCauseNames.size() == FailureCause::kCheckNotRun + 1);

std::string PayloadName(const FailureCause& cause) { return absl::StrCat("wheelfarm/cause/", cause.name()); }

absl::Status WithPayloadsOf(const absl::Status& original, absl::Status error) {
  original.ForEachPayload([&](absl::string_view name, const absl::Cord& payload) { error.SetPayload(name, payload); });
  return error;
}

}  // namespace

absl::Status BuildFailure(absl::string_view message) {
  absl::Status error = absl::FailedPreconditionError(message);
  error.SetPayload(kBuildFailurePayload, absl::Cord());
  return error;
}

bool IsBuildFailure(const absl::Status& status) { return status.GetPayload(kBuildFailurePayload).has_value(); }

absl::Status AsBuildFailure(const absl::Status& status) {
  return status.ok() ? status : WithPayloadsOf(status, BuildFailure(status.message()));
}

absl::Status AsWorkerFault(const absl::Status& status) {
  if (!IsBuildFailure(status)) return status;
  absl::Status fault = WithPayloadsOf(status, absl::InternalError(status.message()));
  fault.ErasePayload(kBuildFailurePayload);
  return fault;
}

absl::Status WithMessage(const absl::Status& error, absl::string_view message) {
  return WithPayloadsOf(error, {error.code(), message});
}

const char* FailureCause::name() const { return kCauseNames.at(kind); }

absl::Status WithCause(absl::Status error, const FailureCause& cause) {
  absl::Cord payload;
  for (const std::string& detail : cause.details) payload.Append(PrintableLine(detail) + "\n");
  error.SetPayload(PayloadName(cause), std::move(payload));
  return error;
}

std::optional<FailureCause> FindCause(const absl::Status& status, FailureCause::Kind kind) {
  FailureCause cause{kind};
  const auto payload = status.GetPayload(PayloadName(cause));
  if (!payload) return std::nullopt;
  cause.details = absl::StrSplit(std::string(*payload), '\n', absl::SkipEmpty());
  return cause;
}

std::vector<FailureCause> CausesOf(const absl::Status& status) {
  std::vector<FailureCause> causes;
  for (std::size_t kind = 0; kind < kCauseNames.size(); ++kind) {
    if (auto cause = FindCause(status, static_cast<FailureCause::Kind>(kind))) causes.push_back(*std::move(cause));
  }
  return causes;
}

absl::Status LimitExceeded(absl::StatusCode code, const std::string& what, absl::string_view advice, const char* key) {
  return WithCause({code, absl::StrCat(what, "; ", advice, "raise ", key, " in the worker's config")},
                   {FailureCause::kLimitExceeded, {what, key}});
}

}  // namespace wheelfarm
