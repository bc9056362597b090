#include "coordinator/api/webhook.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <openssl/hmac.h>
#include <spdlog/spdlog.h>

#include <array>

#include "common/base/backoff.h"
#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/net/http_client.h"
#include "coordinator/artifacts/wheel_repository.h"
#include "coordinator/auth/private_code.h"
#include "coordinator/db/job_records.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kGiveUpAfter = absl::Hours(24);
constexpr Backoff kWebhookBackoff{.first = absl::Seconds(2), .max = absl::Minutes(10)};

std::string Signature(const std::string& secret, const std::string& body) {
  std::array<unsigned char, 32> digest{};
  HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
       reinterpret_cast<const unsigned char*>(body.data()), body.size(), digest.data(), nullptr);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

// Chat services read markup in `text`, so it holds nothing that a user or a build wrote freely.
std::string BodyFor(const std::string& public_url, const v1::Job& job) {
  v1::JobEnded message;
  message.set_event("job.ended");
  message.set_url(absl::StrCat(public_url, "/jobs/", job.id()));
  message.set_text(absl::StrCat("Job ", job.id(), " ", FormatEnumName(v1::Job::State_Name(job.state())), ": ",
                                FormatJobTitle(job), ", for ", FormatAskers(job), ". ", message.url()));
  *message.mutable_job() = job;
  return Json(message, /*indented=*/false);
}

absl::Status Post(const WebhookConfig& webhook, const std::string& body, const CancellationToken& stop) {
  HttpClient::Options options{
      .headers = {"Content-Type: application/json"}, .ca_file = webhook.ca_file, .timeout = absl::Seconds(15)};
  if (!webhook.secret.empty())
    options.headers.push_back("Wheelfarm-Signature: sha256=" + Signature(webhook.secret, body));
  const HttpClient::Response response = HttpClient(options).Perform(
      {.method = HttpClient::Method::kPost,
       .url = webhook.url,
       .body_bytes = std::ssize(body),
       .read_body = [&](int64_t offset, char* buffer, std::size_t size) { return body.copy(buffer, size, offset); },
       .keep_going = [&](int64_t) { return !stop.cancelled(); }});
  // The response's own description could quote the URL, which may contain a secret.
  if (response.code != CURLE_OK) return absl::UnavailableError(curl_easy_strerror(response.code));
  if (response.status / 100 == 2) return absl::OkStatus();
  if (response.HasTransientStatus()) return absl::UnavailableError(absl::StrCat("it answered ", response.status));
  return absl::InvalidArgumentError(absl::StrCat("it answered ", response.status, "; check the url in [webhook]"));
}

}  // namespace

absl::Status WebhookSender::DeliverNext(const CancellationToken& stop) const {
  ASSIGN_OR_RETURN(const int64_t id, PeekWebhookOutbox(database_));
  if (id == 0) return absl::NotFoundError("the outbox is empty");
  // The scheduler may have yet to apply what it has just committed, so this reads the database.
  ASSIGN_OR_RETURN(v1::Job job, ReadJob(database_, id));
  wheels_.AddDerivedFields(job);
  RETURN_IF_ERROR(Redact(database_, Caller(), job));  // A chat channel has many readers.
  const absl::Status posted = absl::Now() - FromTimestamp(job.end_time()) > kGiveUpAfter
                                  ? absl::DeadlineExceededError("a day has passed")
                                  : Post(config_, BodyFor(public_url_, job), stop);
  if (absl::IsUnavailable(posted)) return WithContext(posted, absl::StrCat("job ", id));
  if (!posted.ok()) spdlog::warn("the webhook will not hear of job {}: {}", id, std::string(posted.message()));
  return PopWebhookOutbox(database_);
}

void WebhookSender::Run(const CancellationToken& stop) const {
  int failures = 0;
  for (absl::Duration pause; !stop.Wait(pause);) {
    const absl::Status status = DeliverNext(stop);
    failures = status.ok() || absl::IsNotFound(status) ? 0 : failures + 1;
    pause = failures > 0 ? kWebhookBackoff.After(failures) : absl::Seconds(status.ok() ? 0 : 1);
    if (failures > 0 && !stop.cancelled())
      spdlog::warn("the webhook will be tried again in {}: {}", absl::FormatDuration(pause),
                   std::string(status.message()));
  }
}

}  // namespace wheelfarm
